#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "passes/ops/slice_plan.h"
#include "passes/rewrite/rules.h"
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

// Reshape(x), Slice(x), Pad(x), Tile(x) => x, if it does nothing.
bool RemoveIdleRearrangement(const Node& node, PassContext& context) {
  if (node.opaque() || !IsIdle(node, context)) return false;
  for (int slot = 1; slot < node.input_count(); ++slot) {
    if (!MayDropInput(node, slot, context)) return false;
  }
  return ReplaceWithInput(node, 0, context);
}

// Reshape(Reshape(x, a), b) => Reshape(x, b), and likewise after Squeeze and ExpandDims.
bool JoinReshapes(const Node& outer, PassContext& context) {
  const Node& inner = *outer.input(0).node;
  if (outer.opaque() || !HasTrait(inner, kReshapes) || inner.op() == kIdentity ||
      !HasOneReader(inner))
    return false;
  if (inner.input_count() > 1 && !MayDropInput(inner, 1, context)) return false;
  const Attrs attrs(outer.attrs().begin(), outer.attrs().end());
  Replace(outer, {kReshape, {inner.input(0), outer.input(1)}, attrs}, {&inner}, context);
  return true;
}

// Reshape(x, [Shape(x)[0], 49, 64]) => Reshape(x, [-1, 49, 64])
bool MakeTargetShapeConstant(const Node& reshape, PassContext& context) {
  if (reshape.opaque() || context.constants().IsConstant(reshape.input(1))) return false;
  PartialShape target = context.shapes().Of(reshape.output());
  const auto is_open = [](int64_t size) { return size < 0; };
  // Beside a size of 0, -1 would be ambiguous.
  if (!target || std::ranges::count_if(*target, is_open) > 1 || std::ranges::count(*target, 0) > 0)
    return false;
  const DType dtype = reshape.input_type(1);
  const auto fits = [](int64_t size) { return size <= INT32_MAX; };
  if (!IsInteger(dtype) || !std::ranges::all_of(*target, fits) ||
      !MayDropInput(reshape, 1, context))
    return false;
  std::ranges::replace_if(*target, is_open, -1);
  // The old shape lay in no branch or loop, so the new one need not.
  const Node& sizes = context.rewriter().Add(
      absl::StrCat(reshape.name(), "/sizes"),
      Constant(Tensor::OfInts(dtype, {std::ssize(*target)}, *target)), reshape.device());
  context.rewriter().SetInput(reshape, 1, sizes.output());
  return true;
}

std::optional<Ints> PermutationOf(const Node& transpose, Constants& constants) {
  std::optional<Ints> order = constants.IntsOf(transpose.input(1));
  if (!order || !std::ranges::is_permutation(*order, SameAxes(order->size()))) return std::nullopt;
  return order;
}

// Transpose(Transpose(x, p), q) => Transpose(x, p[q]), and Transpose(x, [0, 1, ...]) => x.
bool JoinTransposes(const Node& outer, PassContext& context) {
  std::optional<Ints> order = PermutationOf(outer, context.constants());
  if (outer.opaque() || !order) return false;
  if (std::ranges::is_sorted(*order)) return ReplaceWithInput(outer, 0, context);
  const Node* inner = NodeOf(outer.input(0), kTranspose);
  const std::optional<Ints> first =
      inner == nullptr ? std::nullopt : PermutationOf(*inner, context.constants());
  if (!first || first->size() != order->size()) return false;
  for (int64_t& axis : *order) axis = (*first)[axis];
  const Tensor joined = Tensor::OfInts(DType::kInt32, {std::ssize(*order)}, *order);
  const Value permutation = AddConstantBeside(outer, outer.input(1), "/order", joined, context);
  Operation transpose = Typed(kTranspose, outer.output_type(), {inner->input(0), permutation});
  transpose.attrs.push_back({"Tperm", AttrValue::Type(DType::kInt32)});
  Replace(outer, std::move(transpose), {inner}, context);
  return true;
}

// The zeros that SAME puts before and after one axis; nothing if that depends on an unknown size.
std::optional<std::pair<int64_t, int64_t>> SamePadding(int64_t size, int64_t window,
                                                       int64_t stride) {
  if (window < 1 || stride < 1 || (stride > 1 && size < 1)) return std::nullopt;
  const int64_t rest = stride == 1 ? 0 : (size - 1) % stride;
  const int64_t total = std::max<int64_t>(window - 1 - rest, 0);
  return std::pair(total / 2, total - total / 2);
}

// Conv(Pad(x), w) VALID => Conv(x, w) SAME, if the Pad adds just what SAME would.
bool MergePadIntoConvolution(const Node& pad, PassContext& context) {
  if (!HasOneReader(pad)) return false;
  const Node& conv = *pad.uses().front().node;
  const LayerForm& form = RecordOf(conv.op()).layer;
  const bool slides =
      form.kind == LayerForm::Kind::kConvolution || form.kind == LayerForm::Kind::kDepthwise;
  if (!slides || conv.opaque() || conv.input(0).node != &pad ||
      conv.StringAttr("padding") != "VALID")
    return false;
  const std::optional<Ints> paddings = context.constants().IntsOf(pad.input(1));
  const absl::Span<const int64_t> strides = conv.IntsAttr("strides");
  const absl::Span<const int64_t> dilations = conv.IntsAttr("dilations");
  const PartialShape filter = context.shapes().Of(conv.input(1));
  const size_t rank = form.rank;
  if (!paddings || paddings->size() != 2 * rank || strides.size() != rank || !filter ||
      filter->size() != rank || !IsAll(Ints(dilations.begin(), dilations.end()), 1)) {
    return false;
  }
  const Shape input = context.shapes().OperandsOf(pad).Ranked(0, rank);
  const size_t first_spatial = HasChannelsFirst(conv) ? 2 : 1;
  for (size_t axis = 0; axis < rank; ++axis) {
    const bool is_spatial = axis >= first_spatial && axis < first_spatial + rank - 2;
    const int64_t window = is_spatial ? (*filter)[axis - first_spatial] : 1;
    const std::pair given((*paddings)[2 * axis], (*paddings)[2 * axis + 1]);
    if (SamePadding(input[axis], window, strides[axis]) != given) return false;
  }
  context.rewriter().SetAttr(conv, "padding", AttrValue::String("SAME"));
  return ReplaceWithInput(pad, 0, context);
}

}  // namespace

absl::Status SimplifyLayout(PassContext& context) {
  const std::vector<Rule> rules = {
      {"remove_idle_rearrangement",
       {kReshape, kSlice, kStridedSlice, kPad, kPadV2, kMirrorPad, kTile},
       RemoveIdleRearrangement},
      {"join_reshapes", {kReshape}, JoinReshapes},
      {"make_target_shape_constant", {kReshape}, MakeTargetShapeConstant},
      {"merge_pad_into_convolution", {kPad}, MergePadIntoConvolution},
      {"join_transposes", {kTranspose}, JoinTransposes},
  };
  return ApplyRules(rules, context);
}

}  // namespace graphfold
