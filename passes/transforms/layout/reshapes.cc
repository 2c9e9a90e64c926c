// Rules that remove reshapes and their kin, and the arithmetic on sizes that feeds them.

#include <algorithm>
#include <optional>

#include "passes/analysis/patterns.h"
#include "passes/ops/slice_plan.h"
#include "passes/transforms/layout/axis_slice.h"
#include "passes/transforms/layout/elementwise_run.h"
#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

bool IsAll(const std::optional<Ints>& ints, int64_t number) {
  return ints && std::ranges::count(*ints, number) == std::ssize(*ints);
}

// Equal shapes prove that only of a reshape: a slice may reverse, and a square may be transposed.
bool IsIdle(const Node& node, PassContext& context) {
  if (node.op() == kPad || node.op() == kPadV2 || node.op() == kMirrorPad)
    return IsAll(context.constants().IntsOf(node.input(1)), 0);
  if (node.op() == kTile) return IsAll(context.constants().IntsOf(node.input(1)), 1);
  Shapes& shapes = context.shapes();
  if (!SymbolicallyEqual(shapes.Of(node.input(0)), shapes.Of(node.output()))) return false;
  if (node.op() != kSlice && node.op() != kStridedSlice) return true;
  const std::optional<SlicePlan> plan = SlicePlan::Of(shapes.OperandsOf(node));
  return plan && plan->counts == shapes.Of(node.input(0)) &&
         IsAll(Ints(plan->steps.begin(), plan->steps.end()), 1);
}

constexpr size_t kMostReadersSearched = 256;

bool KeepsLastAxis(const Node& reshape, Shapes& shapes) {
  const Shape from = shapes.Of(reshape.input(0)).value_or(Shape());
  const Shape to = shapes.Of(reshape.output()).value_or(Shape());
  return from.size() > 1 && to.size() > 1 && from.back() > 1 && from.back() == to.back();
}

bool IsPlainShape(const Node& node) {
  return node.op() == kShape && !node.opaque() && node.controls().empty();
}

// A Shape of `value` that gives this type, or null.
const Node* ShapeOf(Value value, DType dtype) {
  for (const auto& [reader, slot] : value.node->uses().subspan(0, kMostReadersSearched)) {
    if (IsPlainShape(*reader) && reader->input(slot) == value && reader->output_type() == dtype)
      return reader;
  }
  return nullptr;
}

}  // namespace

std::optional<Shape> AsTargetShape(PartialShape shape) {
  const auto is_open = [](int64_t size) { return size < 0; };
  // Beside a size of 0, -1 would be ambiguous.
  const auto is_unfit = [](int64_t size) { return size == 0 || size > INT32_MAX; };
  if (!shape || std::ranges::count_if(*shape, is_open) > 1 || std::ranges::any_of(*shape, is_unfit))
    return std::nullopt;
  std::ranges::replace_if(*shape, is_open, -1);
  return shape;
}

// Reshape(x), Slice(x), Pad(x), Tile(x) => x, if it does nothing.
bool RemoveIdleRearrangement(const Node& node, PassContext& context) {
  if (node.opaque() || !IsIdle(node, context)) return false;
  for (int slot = 1; slot < node.input_count(); ++slot) {
    if (!MayReadInstead(node, slot, node.input(0), context)) return false;
  }
  return ReplaceWithInput(node, 0, context);
}

// Reshape(f(Reshape(x, a)), b) => Reshape(f(x), b), for any elementwise f or none, and likewise
// after Squeeze and ExpandDims. A layer before it then meets its activation, and can be fused.
bool RemoveOverriddenReshape(const Node& reshape, PassContext& context) {
  if (reshape.opaque()) return false;
  Shapes& shapes = context.shapes();
  const auto is_reshape = [](const Node& node) { return node.op() == kReshape; };
  const std::optional<NodeList> run =
      ElementwiseRun(reshape, is_reshape, KeepsLastAxis(reshape, shapes), shapes);
  if (!run || (reshape.input_count() > 1 && !MayDropInput(reshape, 1, context))) return false;
  for (const Node* node : *run) ForgetAnnotatedShapes(*node, context.rewriter());
  return ReplaceWithInput(reshape, 0, context);
}

// Reshape(x, [Shape(x)[0], 49, 64]) => Reshape(x, [-1, 49, 64])
bool MakeTargetShapeConstant(const Node& reshape, PassContext& context) {
  if (reshape.opaque() || context.constants().IsConstant(reshape.input(1))) return false;
  const std::optional<Shape> target = AsTargetShape(context.shapes().Of(reshape.output()));
  const DType dtype = reshape.input_type(1);
  if (!target || !IsInteger(dtype) || !MayReadInstead(reshape, 1, reshape.input(0), context))
    return false;
  if (context.control_flow().HasGuard(*reshape.input(1).node, kInControlFlow)) return false;
  // The old shape lay in no branch or loop, so the new one need not.
  const Tensor sizes = Tensor::OfInts(dtype, {std::ssize(*target)}, *target);
  Rewriter& rewriter = context.rewriter();
  rewriter.SetInput(reshape, 1, AddHelper(reshape, "/sizes", Constant(sizes), rewriter));
  return true;
}

// Shape(f(x))[i] => Shape(x)[j], where x is the first value that has this size. Sizes that are
// unknown but equal thus become duplicates, which merge.
bool MeasureAtSource(const Node& slice, PassContext& context) {
  const Node& measure = *slice.input(0).node;
  if (slice.opaque() || !IsPlainShape(measure)) return false;
  const ShapeFacts size = context.shapes().FactsOf(slice.output());
  if (size.shape != Shape() || !size.sizes || size.sizes->front() > kFirstSymbol) return false;
  const int64_t symbol = size.sizes->front();
  const Value source = context.shapes().OriginOf(symbol);
  // The shape of a variable is a fact about its handle, and no output.
  if (source.port >= source.node->output_count()) return false;
  if (source == measure.input(0) || !MayDropInput(slice, 0, context)) return false;
  const Shape shape = *context.shapes().Of(source);
  const int64_t axis = std::ranges::find(shape, symbol) - shape.begin();
  const DType dtype = slice.output_type();
  const Node* existing = ShapeOf(source, dtype);
  if (existing == nullptr && !HasOneReader(measure)) return false;

  Rewriter& rewriter = context.rewriter();
  const Value sizes = existing != nullptr
                          ? existing->output()
                          : AddHelper(slice, "/sizes", Measure(source, dtype), rewriter);
  const AxisSlice element = {.begin = axis, .drops_axis = true};
  Replace(slice, element.AsOperation(sizes, 0, slice, slice.input(1), context), {}, context);
  return true;
}

}  // namespace graphfold
