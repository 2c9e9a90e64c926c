// Rules that remove one Transpose.

#include <algorithm>
#include <optional>

#include "passes/analysis/patterns.h"
#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {

using enum Op;

std::optional<Ints> PermutationOf(const Node& node, Constants& constants) {
  if (node.op() != kTranspose || node.opaque()) return std::nullopt;
  std::optional<Ints> order = constants.IntsOf(node.input(1));
  if (!order || !std::ranges::is_permutation(*order, SameAxes(order->size()))) return std::nullopt;
  return order;
}

// Transpose(Transpose(x, p), q) => Transpose(x, p[q]), and Transpose(x, [0, 1, ...]) => x.
bool JoinTransposes(const Node& outer, PassContext& context) {
  std::optional<Ints> order = PermutationOf(outer, context.constants());
  if (!order) return false;
  if (std::ranges::is_sorted(*order)) return ReplaceWithInput(outer, 0, context);
  const Node& inner = *outer.input(0).node;
  const std::optional<Ints> first = PermutationOf(inner, context.constants());
  if (!first || first->size() != order->size()) return false;
  for (int64_t& axis : *order) axis = (*first)[axis];
  const Value joined =
      AddConstantBeside(outer, outer.input(1), "/order", IntVector(*order), context);
  Replace(outer, Typed(kTranspose, outer.output_type(), {inner.input(0), joined}), {&inner},
          context);
  if (std::ranges::is_sorted(*order)) ReplaceWithInput(outer, 0, context);
  return true;
}

// Transpose(x) => Reshape(x), if only axes of size 1 move.
bool SpellTransposeAsReshape(const Node& transpose, PassContext& context) {
  std::optional<Ints> order = PermutationOf(transpose, context.constants());
  if (!order) return false;
  const Shape input = context.shapes().OperandsOf(transpose).Ranked(0, order->size());
  std::erase_if(*order, [&](int64_t axis) { return input[axis] == 1; });
  const std::optional<Shape> target = AsTargetShape(context.shapes().Of(transpose.output()));
  if (!std::ranges::is_sorted(*order) || !target) return false;
  const Value sizes =
      AddConstantBeside(transpose, transpose.input(1), "/sizes", IntVector(*target), context);
  Replace(transpose, Typed(kReshape, transpose.output_type(), {transpose.input(0), sizes}), {},
          context);
  return true;
}

// MatMul(a, Transpose(b)) => MatMul(a, b, transpose_b), if just the last two axes swap.
bool MergeTransposeIntoProduct(const Node& transpose, PassContext& context) {
  std::optional<Ints> order = PermutationOf(transpose, context.constants());
  if (!order || order->size() < 2 || !HasOneReader(transpose)) return false;
  std::swap(order->end()[-2], order->back());
  const Link use = transpose.uses().front();
  const LayerForm& form = RecordOf(use.node->op()).layer;
  const absl::string_view flag = use.slot == 0 ? form.transposes_data : form.transposes_weights;
  const std::optional<bool> is_set = flag.empty() ? std::nullopt : use.node->BoolAttr(flag);
  // For complex numbers, the flag of a batched product also conjugates.
  if (!std::ranges::is_sorted(*order) || !is_set || !IsFloating(transpose.output_type()))
    return false;
  context.rewriter().SetAttr(*use.node, flag, AttrValue::Bool(!*is_set));
  return ReplaceWithInput(transpose, 0, context);
}

}  // namespace graphfold
