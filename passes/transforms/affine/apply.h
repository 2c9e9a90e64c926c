#pragma once

#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/transforms/affine/plan.h"

namespace graphfold {

// Makes the edits of the plans of one pass. The caller begins each rewrite.
class FoldApplier {
 public:
  FoldApplier(const FoldScope& scope, PassContext& context) : scope_(scope), context_(context) {}

  void Apply(const FoldPlan& plan);

  // Makes `steps`, which are more than one, a Mul and at most one Add.
  void Shorten(absl::Span<const Step> steps);

 private:
  // A scaled copy of shared weights, which layers that scale them alike share in turn.
  struct Copy {
    ChannelFactors scaling;
    NodeList anchors;
    const Node* node;
    uint32_t revision;
  };

  static void RememberCopy(const Absorption& absorption, const Node& weights,
                           std::vector<Copy>& copies);
  void StoreScaled(const Absorption& absorption);
  // Makes `step` apply `op` to its data and `value`.
  void Respell(const Step& step, Op op, absl::string_view suffix, const StoredTensor& value);
  void AddBias(const Absorption& absorption, const FoldPlan& plan);
  const Node& AddConstant(absl::string_view name, StoredTensor value, const NodeList& anchors,
                          absl::string_view device);

  const FoldScope& scope_;
  PassContext& context_;
  const AttrValue channels_last_ = AttrValue::String("NHWC");
  const AttrValue channels_first_ = AttrValue::String("NCHW");
  // By the node, the port and the revision of the original.
  absl::flat_hash_map<std::tuple<const Node*, int, uint32_t>, std::vector<Copy>> copies_;
};

}  // namespace graphfold
