// A dropout that keeps everything, as TensorFlow has spelled it over the years, with u in [0, 1):
//
//   x / 1 * Floor(1 + u)      x * 1 * Cast(u >= 0)      SelectV2(u >= 0, x * 1, 0)
//   x * kept + alpha * (1 - kept), where kept is Cast(u >= 0)

#include <optional>

#include "passes/analysis/patterns.h"
#include "passes/rewrite/rules.h"
#include "passes/transforms/simplify/matching.h"
#include "passes/transforms/simplify/uniform_values.h"

namespace graphfold {
namespace {

using enum Op;

// (x * 1) * ones, x + zeros, Select(trues, x, y) => x, if a mask gives the ones, zeros or trues.
bool RemoveMasking(const Node& node, PassContext& context) {
  const std::optional<DecisiveInput> kept = DecisiveInput::Of(node, context);
  if (!kept || kept->uniform.draw == nullptr) return false;
  const Node& scaling = *node.input(kept->slot).node;
  ReplaceWithInput(node, kept->slot, context);
  if (scaling.op() != kMul && !HasTrait(scaling, kDivides)) return true;
  const std::optional<DecisiveInput> unscaled = DecisiveInput::Of(scaling, context);
  return !unscaled || ReplaceWithInput(scaling, unscaled->slot, context);
}

// Floor(1 + u) => Fill(shape of u, 1), for a mask that broadcasts or goes into a function.
bool FillMask(const Node& mask, PassContext& context) {
  const std::optional<UniformValue> uniform = UniformValue::Of(mask.output(), context);
  if (!uniform || uniform->draw == nullptr) return false;
  const Node& draw = *uniform->draw;
  const ControlFlow& flow = context.control_flow();
  if (flow.HasGuard(mask, kInControlFlow)) return false;
  if (flow.HasGuard(mask, kWritesState) && !flow.HasGuard(*draw.input(0).node, kWritesState))
    return false;
  if (!SymbolicallyEqual(context.shapes().Of(mask.output()), context.shapes().Of(draw.output())) &&
      !uniform->shaped_like) {
    return false;
  }
  const Value sizes = draw.input(0);
  const Value filler = AddHelper(mask, "/value", Constant(uniform->element), context.rewriter());
  Operation fill = Typed(kFill, mask.output_type(), {sizes, filler});
  fill.attrs.push_back({"index_type", AttrValue::Type(sizes.dtype())});
  Replace(mask, std::move(fill), {&draw}, context);
  return true;
}

}  // namespace

absl::Status RemoveDropout(PassContext& context) {
  if (!HasTrait(context.graph(), kDrawsUniform)) return absl::OkStatus();
  GF_RETURN_IF_ERROR(ApplyRules(
      {{"remove_dropout", {kMul, kAdd, kAddV2, kSelect, kSelectV2}, RemoveMasking}}, context));
  return ApplyRules({{"fill_dropout_mask", {kFloor, kGreaterEqual, kLess}, FillMask}}, context);
}

}  // namespace graphfold
