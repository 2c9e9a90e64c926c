#include "passes/transforms/training/quantizer_site.h"

#include "passes/analysis/patterns.h"

namespace graphfold {

bool IsDelay(const Node& node) {
  return node.op() == Op::kSelect && HasTrait(*node.input(1).node, kQuantizes);
}

bool IsQuantized(Value value) {
  const Node* source =
      Behind(value, {Op::kIdentity, Op::kReshape, Op::kBatchToSpaceND, Op::kSpaceToBatchND}).node;
  if (IsDelay(*source)) source = source->input(1).node;
  return source->op() == Op::kFakeQuantWithMinMaxVars;
}

bool ReachesQuantizer(Value value) {
  NodeList pending = ReadersOf(value);
  while (!pending.empty()) {
    const Node& reader = *pending.back();
    pending.pop_back();
    if (HasTrait(reader, kQuantizes)) return true;
    if (IsOneOf(reader, {Op::kIdentity, Op::kReshape})) {
      for (const Link& use : reader.uses()) {
        if (use.slot == 0) pending.push_back(use.node);
      }
    }
  }
  return false;
}

}  // namespace graphfold
