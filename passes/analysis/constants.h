#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/base/resources.h"
#include "passes/graph/graph.h"

namespace graphfold {

// A value that is the same in every run.
struct ConstantValue {
  StoredTensor stored;
  // The nodes that its computation waits for. They fix its branch and loop
  // frame, so whatever replaces it must wait for them too.
  NodeList anchors;
  // What the Consts that it is computed from store.
  size_t source_bytes = 0;
};

// Computes, on demand, the values that follow from Consts alone. Answers are kept,
// so one instance serves while edits preserve values; an edited node is looked at anew.
class Constants {
 public:
  explicit Constants(const Resources& resources) : resources_(resources) {}

  // Nothing if the value varies, needs an op that Evaluate() lacks, or is far
  // larger than its sources. A Const's value is not loaded.
  std::optional<ConstantValue> Find(Value value);
  bool IsConstant(Value value);

  // As above, as an array; nothing also for strings, and past the budget.
  std::optional<Tensor> TensorOf(Value value);
  // The elements of a short integer tensor, such as axes or a shape.
  std::optional<std::vector<int64_t>> IntsOf(Value value);
  std::optional<Tensor> Load(const ConstantValue& constant) const;

 private:
  struct Entry {
    uint32_t revision = 0;
    // Empty if the node is not constant.
    std::vector<StoredTensor> outputs;
    NodeList anchors;
    // The id and the stored bytes of each Const behind it, sorted.
    std::vector<std::pair<int, size_t>> sources;
  };

  const Entry* Known(const Node& node) const;
  // Null if the value is not constant. Valid until the next call.
  const Entry* Resolve(Value value);
  Entry Compute(const Node& node);
  std::vector<StoredTensor> Evaluated(const Node& node, absl::Span<const StoredTensor> inputs,
                                      size_t source_bytes) const;

  const Resources& resources_;
  absl::flat_hash_map<const Node*, Entry> entries_;
};

// What `node` waits for, but for free constants.
NodeList AnchorsOf(const Node& node);
// Adds to `anchors` those of `more` that it lacks.
void MergeAnchors(NodeList& anchors, const NodeList& more);

// The Const behind `value` and any Identity nodes, none of them fed; or null.
const Node* ConstBehindIdentities(Value value);

}  // namespace graphfold
