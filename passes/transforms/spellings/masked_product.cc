#include <algorithm>

#include "passes/analysis/patterns.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

constexpr int kFusedRank = 4;

bool IsScaling(Value value) { return IsOneOf(SourceOf(value), {kMul, kRealDiv}); }
bool IsProduct(Value value) { return SourceOf(value).op() == kBatchMatMulV2; }

// The scale may come before the product, or after it.
bool IsScaledProduct(Value value) {
  const Node& node = SourceOf(value);
  if (IsProduct(value)) return IsScaling(node.input(0));
  return IsScaling(value) && std::ranges::any_of(node.inputs(), IsProduct);
}

// Whether oneDNN may take `addend` for a mask, though it may be larger than `product`.
bool MayBeEnlargingMask(Value addend, Value product, Shapes& shapes) {
  if (shapes.RankOf(addend).value_or(kFusedRank) != kFusedRank ||
      shapes.RankOf(product).value_or(kFusedRank) != kFusedRank)
    return false;
  const Shape unknown(kFusedRank, kUnknownSize);
  const Shape mask = shapes.Of(addend).value_or(unknown);
  const auto fits = [](int64_t size, int64_t room) {
    return size == 1 || room > 1 || (size == room && size != kUnknownSize);
  };
  return mask[1] <= 1 && !std::ranges::equal(mask, shapes.Of(product).value_or(unknown), fits);
}

}  // namespace

bool AddsToScaledProduct(const Node& sum) {
  return std::ranges::any_of(sum.inputs(), IsScaledProduct);
}

// BatchMatMulV2(x, y) * k + mask => Snapshot(BatchMatMulV2(x, y) * k) + mask
bool UnfuseEnlargingMask(const Node& sum, PassContext& context) {
  for (const int slot : {0, 1}) {
    if (!IsScaledProduct(sum.input(slot)) ||
        !MayBeEnlargingMask(sum.input(1 - slot), sum.input(slot), context.shapes()))
      continue;
    InsertSnapshot(sum, slot, context.rewriter());
    return true;
  }
  return false;
}

}  // namespace graphfold
