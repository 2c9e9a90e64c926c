// Attention splits its rows into heads and joins them again, with a Reshape and a Transpose each
// time. A slice of one row steps over those here, and hoist_slice takes it through the products
// between them. A block of which one row is read thus computes one query:
//
//   Reshape(Transpose(p, [0, 2, 1, 3]), [b, t, 384])[:, 0]
//       =>   Reshape(Transpose(p[:, :, 0:1], [0, 2, 1, 3]), [-1, 384])

#include <algorithm>
#include <optional>

#include "passes/analysis/patterns.h"
#include "passes/transforms/layout/axis_slice.h"
#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

constexpr int kMostSteps = 4;
// TFLite slices no tensor of a higher rank.
constexpr int kHighestRank = 5;

// The range that holds just the row that `slice` takes, if that row is sure to be there.
std::optional<AxisSlice> AsOneRow(AxisSlice slice, int64_t size) {
  const std::optional<int64_t> next =
      slice.begin == -1 ? std::nullopt : std::optional(slice.begin + 1);
  const bool is_at_edge = slice.begin == 0 || slice.begin == -1;
  const bool is_inside = size > 0 && slice.begin >= -size && slice.begin < size;
  if (size == 1 || (!is_at_edge && !is_inside)) return std::nullopt;
  if (!slice.drops_axis && slice.end != next) return std::nullopt;
  return AxisSlice{.axis = slice.axis, .begin = slice.begin, .end = next};
}

Shape ShapeOfRow(Shape shape, const AxisSlice& slice) {
  shape[slice.axis] = 1;
  if (slice.drops_axis) shape.erase(shape.begin() + slice.axis);
  return shape;
}

// The axis of the input of a Transpose or Reshape that is `axis` of its output, index for index.
std::optional<int> AxisBefore(const Node& node, int axis, PassContext& context) {
  if (!IsOneOf(node, {kTranspose, kReshape}) || !HasOneReader(node)) return std::nullopt;
  const Shape from = context.shapes().Of(node.input(0)).value_or(Shape());
  const Shape to = context.shapes().Of(node.output()).value_or(Shape());
  if (std::ssize(from) <= axis || std::ssize(to) <= axis || from.size() > kHighestRank)
    return std::nullopt;
  if (node.op() == kTranspose) {
    const std::optional<Ints> order = PermutationOf(node, context.constants());
    if (!order || order->size() != from.size()) return std::nullopt;
    return static_cast<int>((*order)[axis]);
  }
  const auto leading = [axis](const Shape& shape) {
    return Shape(shape.begin(), shape.begin() + axis + 1);
  };
  return SymbolicallyEqual(leading(from), leading(to)) ? std::optional(axis) : std::nullopt;
}

// Whether `axis` of `value` is, before some such steps, the rows of a product and of its bias.
bool LeadsToProduct(Value value, int axis, PassContext& context) {
  for (int step = 0; step < kMostSteps; ++step) {
    const std::optional<int> before = AxisBefore(*value.node, axis, context);
    if (!before) break;
    axis = *before;
    value = value.node->input(0);
  }
  if (value.node->op() == kBiasAdd && HasOneReader(*value.node)) value = value.node->input(0);
  return value.node->op() == kBatchMatMulV2 && HasOneReader(*value.node) &&
         context.shapes().RankOf(value) == axis + 2;
}

// Whether the unknown `size` comes of broadcasting `source`, and so equals it unless that is 1.
bool IsBroadcastOf(int64_t size, int64_t source, Shapes& shapes, int steps = kMostSteps) {
  if (size > kFirstSymbol || source > kFirstSymbol || steps == 0) return false;
  if (size == source) return true;
  const Node& origin = *shapes.OriginOf(size).node;
  if (!HasTrait(origin, kElementwise) && origin.op() != kBatchMatMulV2) return false;
  const Shape shape = shapes.Of(origin.output()).value_or(Shape());
  const int64_t from_end = shape.end() - std::ranges::find(shape, size);
  if (origin.opaque() || from_end == 0) return false;
  return std::ranges::any_of(origin.inputs(), [&](Value input) {
    const Shape operand = shapes.Of(input).value_or(Shape());
    return std::ssize(operand) >= from_end &&
           IsBroadcastOf(operand.end()[-from_end], source, shapes, steps - 1);
  });
}

// Makes `step` work on one row of its input. A Reshape gets `target` for its shape.
void NarrowToRow(const Node& step, const AxisSlice& row, const std::optional<Shape>& target,
                 Value sibling, PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  const Value early = AddHelper(
      step, "/row", row.AsOperation(step.input(0), row.axis, step, sibling, context), rewriter);
  if (step.op() == kReshape) {
    const Value sizes = AddConstantBeside(step, sibling, "/sizes", IntVector(*target), context);
    Replace(step, Typed(kReshape, early.dtype(), {early, sizes}), {}, context);
  } else {
    rewriter.SetInput(step, 0, early);
  }
  ForgetAnnotatedShapes(step, rewriter);
}

// Transpose(x)[:, i:i+1] => Transpose(x[..., i:i+1]), and Reshape(x)[:, i] => Reshape(x[:, i:i+1])
bool HoistAcrossStep(const Node& slice, const AxisSlice& view, PassContext& context) {
  const Node& step = *slice.input(0).node;
  const Shape shape = *context.shapes().Of(step.output());
  std::optional<AxisSlice> row = AsOneRow(view, shape[view.axis]);
  const std::optional<int> axis = AxisBefore(step, view.axis, context);
  if (!row || !axis || !LeadsToProduct(step.output(), view.axis, context)) return false;
  const std::optional<Shape> target = AsTargetShape(ShapeOfRow(shape, view));
  if (step.op() == kTranspose && view.drops_axis) return false;
  if (step.op() == kReshape && (!target || !MayReadInstead(step, 1, step.input(0), context)))
    return false;

  row->axis = *axis;
  NarrowToRow(step, *row, target, slice.input(1), context);
  MergeIntoInput(slice, context);
  return true;
}

// Reshape(x, [b, -1, 384])[:, 0] => Reshape(x[:, 0:1], [-1, 384])[:b]
//
// Under an attention mask, the batch of x is b broadcast with the mask's. The two differ only if
// b is 1, and then the result has the first sequence alone.
bool HoistAcrossMaskedBatch(const Node& slice, const AxisSlice& view, PassContext& context) {
  const Node& reshape = *slice.input(0).node;
  if (reshape.op() != kReshape || !HasOneReader(reshape) || view.axis != 1 || view.begin != 0)
    return false;
  Shapes& shapes = context.shapes();
  const Value sizes = reshape.input(1);
  const Shape from = shapes.Of(reshape.input(0)).value_or(Shape());
  const Shape to = *shapes.Of(reshape.output());
  const Shape given = shapes.FactsOf(sizes).sizes.value_or(Shape());
  if (from.size() < 2 || from.size() > kHighestRank || given.empty() ||
      sizes.dtype() != DType::kInt32 || !IsBroadcastOf(from[0], given[0], shapes)) {
    return false;
  }
  const auto row_size = [](const Shape& shape) {
    return ElementCount(absl::MakeSpan(shape).subspan(2));
  };
  const std::optional<AxisSlice> row = AsOneRow(view, from[1]);
  const std::optional<Shape> target = AsTargetShape(ShapeOfRow(to, view));
  if (!row || !target || !row_size(from) || row_size(from) != row_size(to) ||
      !LeadsToProduct(reshape.input(0), 1, context) ||
      !MayReadInstead(reshape, 1, reshape.input(0), context)) {
    return false;
  }

  const Value sibling = slice.input(1);
  NarrowToRow(reshape, *row, target, sibling, context);
  const AxisSlice first = {.end = 1};
  const Value batch = AddHelper(
      slice, "/batch", first.AsOperation(sizes, 0, slice, sibling, context), context.rewriter());
  Replace(slice, first.AsOperation(reshape.output(), 0, slice, sibling, context), {}, context);
  context.rewriter().SetInput(slice, 2, batch);
  return true;
}

}  // namespace

bool HoistRowAcrossHeads(const Node& slice, PassContext& context) {
  if (!IsOneOf(*slice.input(0).node, {kTranspose, kReshape}) || !IsFloating(slice.output_type()))
    return false;
  const std::optional<int> rank = context.shapes().RankOf(slice.input(0));
  const std::optional<AxisSlice> view =
      rank ? AxisSlice::Of(slice, *rank, context.constants()) : std::nullopt;
  return view &&
         (HoistAcrossStep(slice, *view, context) || HoistAcrossMaskedBatch(slice, *view, context));
}

}  // namespace graphfold
