#include <cstring>
#include <optional>
#include <utility>

#include "passes/base/status_macros.h"
#include "passes/ir/wire.h"
#include "passes/transforms/convolutions/atrous.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

// The filter with rate - 1 zeros between its taps.
absl::StatusOr<Tensor> SpreadFilter(const Atrous& atrous, const MemoryBudget& budget) {
  GF_ASSIGN_OR_RETURN(const Tensor filter, atrous.filter.stored.Load(budget));
  const Shape& shape = filter.shape();
  const size_t tap_bytes = shape[2] * shape[3] * SizeOf(filter.dtype());
  GF_ASSIGN_OR_RETURN(Buffer spread,
                      budget.Allocate(atrous.spread_shape[0] * atrous.spread_shape[1] * tap_bytes));
  std::memset(spread.data(), 0, spread.size());
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < shape[1]; ++column) {
      const int64_t tap = row * atrous.rates[0] * atrous.spread_shape[1] + column * atrous.rates[1];
      std::memcpy(spread.data() + tap * tap_bytes,
                  filter.bytes().data() + (row * shape[1] + column) * tap_bytes, tap_bytes);
    }
  }
  return Tensor::View(filter.dtype(), atrous.spread_shape, std::move(spread).Freeze());
}

std::optional<Refusal> FlatteningRefusal(const OrRefusal<Atrous>& atrous) {
  if (!atrous.ok()) return atrous.refusal();
  const std::optional<int64_t> size = ElementCount(atrous->spread_shape);
  if (size && *size * SizeOf(atrous->filter.stored.dtype()) <= kLargestMessage) return std::nullopt;
  return Because("its filter would not fit in a GraphDef");
}

}  // namespace

// BatchToSpaceND(conv(SpaceToBatchND(x), w)) => conv(x, w spread out with zeros).
absl::Status FlattenAtrousConv(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  for (const Node* node : context.graph().Nodes()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    const std::optional<OrRefusal<Atrous>> found =
        node->erased() ? std::nullopt : Atrous::EndingAt(*node, context.constants());
    if (!found) continue;
    if (const std::optional<Refusal> refusal = FlatteningRefusal(*found)) {
      context.Missed(*node->input(0).node, *refusal);
      continue;
    }
    const Atrous& atrous = **found;
    GF_ASSIGN_OR_RETURN(const Tensor spread, SpreadFilter(atrous, context.resources().budget));
    rewriter.Begin("flatten_atrous_conv", *node);
    const Value filter = AddHelper(*atrous.conv, "/flat_filter", Constant(spread), rewriter);
    rewriter.AddControls(*filter.node, atrous.filter.anchors);
    atrous.ReplaceWithConvolution(filter, {1, 1}, rewriter);
    rewriter.EraseOrphans();
  }
  return absl::OkStatus();
}

}  // namespace graphfold
