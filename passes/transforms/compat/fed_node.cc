#include <algorithm>
#include <vector>

#include "passes/transforms/compat/neighbours.h"
#include "passes/transforms/compat/rules.h"

namespace graphfold {
namespace {

using enum Op;

// Whether oneDNN's patterns for swish, mish or a norm have `reader` right after `node`.
bool MayBeFused(const Node& node, const Node& reader, Constants& constants) {
  switch (node.op()) {
    case kBiasAdd:
      return reader.op() == kSigmoid || reader.op() == kSoftplus;
    case kSoftplus:
      return reader.op() == kTanh;
    case kSigmoid:
    case kTanh:
      return reader.op() == kMul;
    default:
      // The arithmetic of a norm joins values that vary, but for its beta.
      if (reader.op() == kSub) return true;
      return (reader.op() == kMul || IsSum(reader.op())) &&
             std::ranges::none_of(reader.inputs(),
                                  [&](Value input) { return constants.IsConstant(input); });
  }
}

}  // namespace

// reader(fed) => reader(Snapshot(fed))
bool UnfuseFedNode(const Node& node, PassContext& context) {
  if (!node.fed()) return false;
  std::vector<Link> uses;
  for (const Link& use : node.uses()) {
    if (MayBeFused(node, *use.node, context.constants())) uses.push_back(use);
  }
  for (const Link& use : uses) InsertSnapshot(*use.node, use.slot, context.rewriter());
  return !uses.empty();
}

}  // namespace graphfold
