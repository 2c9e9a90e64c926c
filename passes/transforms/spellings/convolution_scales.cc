#include <algorithm>
#include <optional>
#include <vector>

#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

// The scales and identities in a row that the search looks through.
constexpr int kLongestChain = 8;

// The input that `node` multiplies or divides by a constant.
std::optional<int> ScaledSlot(const Node& node, Constants& constants) {
  if (node.op() != kMul && node.op() != kRealDiv) return std::nullopt;
  if (constants.IsConstant(node.input(1))) return 0;
  if (node.op() == kMul && constants.IsConstant(node.input(0))) return 1;
  return std::nullopt;
}

// Grappler moves such a scale into the filter, before it looks at the next one.
bool GoesIntoFilter(const Shape& scale, const Node& convolution) {
  if (scale.empty()) return true;
  const auto end = HasChannelsFirst(convolution) ? scale.end() : scale.end() - 1;
  return std::all_of(scale.begin(), end, [](int64_t size) { return size == 1; });
}

}  // namespace

// conv(x, w) * a * b => Snapshot(conv(x, w)) * a * b, if the constant a does not go into w.
bool SeparateScalesFromConvolution(const Node& outer, PassContext& context) {
  Constants& constants = context.constants();
  const std::optional<int> outer_slot = ScaledSlot(outer, constants);
  if (!outer_slot) return false;
  // The scales before `outer`, nearest first, each with the input that it scales.
  std::vector<Link> scales;
  const Node* source = outer.input(*outer_slot).node;
  for (int i = 0; i < kLongestChain; ++i) {
    const std::optional<int> slot = ScaledSlot(*source, constants);
    if (!slot && source->op() != kIdentity) break;
    if (slot) scales.push_back({source, *slot});
    source = source->input(slot.value_or(0)).node;
  }
  if (source->op() != kConv2D && source->op() != kConv3D) return false;
  if (!constants.IsConstant(source->input(1))) return false;
  const auto stays = std::find_if(scales.rbegin(), scales.rend(), [&](const Link& scale) {
    const std::optional<ConstantValue> factor = constants.Find(scale.node->input(1 - scale.slot));
    return factor && !GoesIntoFilter(factor->stored.shape(), *source);
  });
  if (stays == scales.rend()) return false;
  InsertSnapshot(*stays->node, stays->slot, context.rewriter());
  return true;
}

}  // namespace graphfold
