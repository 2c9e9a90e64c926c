#include <algorithm>
#include <vector>

#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

// Whether oneDNN's patterns for swish, mish, a leaky ReLU or a norm have `reader` right after
// `node`.
bool MayBeFused(const Node& node, const Node& reader, Constants& constants) {
  switch (node.op()) {
    case kAdd:
    case kAddV2:
      return reader.op() == kMaximum;
    case kBiasAdd:
      // Logits and their sigmoid, with no product of the two, are no swish.
      return (reader.op() == kSigmoid || reader.op() == kSoftplus) &&
             std::ranges::any_of(node.uses(),
                                 [](const Link& use) { return use.node->op() == kMul; });
    case kSoftplus:
      return reader.op() == kTanh;
    case kSigmoid:
    case kTanh:
      return reader.op() == kMul;
    default:
      // A norm is centred unless one of its parts is fed.
      if (!node.fed()) return false;
      // The arithmetic of a norm joins values that vary, but for its beta.
      if (reader.op() == kSub) return true;
      return (reader.op() == kMul || IsSum(reader.op())) &&
             std::ranges::none_of(reader.inputs(),
                                  [&](Value input) { return constants.IsConstant(input); });
  }
}

}  // namespace

// reader(node) => reader(Snapshot(node)), if the node is fed or requested.
bool UnfusePinnedNode(const Node& node, PassContext& context) {
  if (!node.pinned()) return false;
  std::vector<Link> uses;
  for (const Link& use : node.uses()) {
    if (MayBeFused(node, *use.node, context.constants())) uses.push_back(use);
  }
  for (const Link& use : uses) InsertSnapshot(*use.node, use.slot, context.rewriter());
  return !uses.empty();
}

}  // namespace graphfold
