#include "passes/transforms/layout/elementwise_run.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/patterns.h"

namespace graphfold {
namespace {

using enum Op;

// A longer run is not followed.
constexpr size_t kLongestRun = 64;

// Whether `node` gives the same elements whatever the shape of its inputs in `reshaped`. Its
// other inputs must be scalars or, if the last axis stays as it is, vectors.
bool IgnoresShape(const Node& node, const absl::flat_hash_set<const Node*>& reshaped,
                  bool keeps_last_axis, Shapes& shapes) {
  const bool broadcasts = !IsOneOf(node, {kAddN, kClipByValue});
  return std::ranges::all_of(node.inputs(), [&](const Input& input) {
    if (!broadcasts) return reshaped.contains(input.node);
    const int rank = shapes.RankOf(input).value_or(2);
    return reshaped.contains(input.node) || rank == 0 || (rank == 1 && keeps_last_axis);
  });
}

}  // namespace

std::optional<NodeList> ElementwiseRun(const Node& start,
                                       absl::FunctionRef<bool(const Node&)> is_end,
                                       bool keeps_last_axis, Shapes& shapes) {
  NodeList run = {&start};
  absl::flat_hash_set<const Node*> members = {&start};
  for (size_t i = 0; i < run.size(); ++i) {
    if (run[i]->pinned() || run[i]->uses().empty() || i == kLongestRun) return std::nullopt;
    for (const Link& use : run[i]->uses()) {
      const Node& reader = *use.node;
      if (use.slot == 0 && is_end(reader)) continue;
      const bool adds_bias = reader.op() == kBiasAdd && use.slot == 0 && !HasChannelsFirst(reader);
      if (!HasTrait(reader, kElementwise) && !adds_bias) return std::nullopt;
      const bool is_new = members.insert(&reader).second;
      if (is_new) run.push_back(&reader);
    }
  }
  for (const Node* node : absl::MakeSpan(run).subspan(1)) {
    if (!IgnoresShape(*node, members, keeps_last_axis, shapes)) return std::nullopt;
  }
  return run;
}

}  // namespace graphfold
