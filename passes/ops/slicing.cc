// Ops that join tensors, or take parts of one.

#include <algorithm>

#include "passes/ops/copying.h"
#include "passes/ops/families.h"
#include "passes/ops/slice_plan.h"

namespace graphfold {
namespace {

namespace shape {

// The most that is known of inputs that must agree in shape.
PartialShape Agreed(const Operands& in, int first, int count) {
  PartialShape shape;
  for (int slot = first; slot < first + count; ++slot) {
    if (!shape) shape = in.shape(slot);
    if (!shape) continue;
    const Shape other = in.Ranked(slot, shape->size());
    for (size_t i = 0; i < other.size(); ++i) {
      if (other[i] >= 0 || (*shape)[i] == kUnknownSize) (*shape)[i] = other[i];
    }
  }
  return shape;
}

// The elements of a vector that is made of the scalars or vectors in some slots.
std::optional<Shape> JoinedSizes(const Operands& in, int first, int count, const Shape& shape) {
  if (shape.size() != 1 || shape[0] < 0 || shape[0] > kLongestInts ||
      !IsInteger(in.node.output_type())) {
    return std::nullopt;
  }
  Shape sizes;
  for (int slot = first; slot < first + count; ++slot) {
    const int64_t length = in.node.op() == Op::kPack ? 1 : in.Ranked(slot, 1)[0];
    const Shape part = in.sizes(slot).value_or(Shape(length, kUnknownSize));
    sizes.insert(sizes.end(), part.begin(), part.end());
  }
  return sizes;
}

OutputFacts Concat(const Operands& in) {
  const ConcatSlots slots(in.node);
  PartialShape shape = Agreed(in, slots.first, slots.count);
  const std::optional<int> axis = shape ? in.Axis(slots.axis, std::ssize(*shape)) : std::nullopt;
  if (!axis) return {};
  int64_t& size = (*shape)[*axis] = 0;
  for (int slot = slots.first; slot < slots.first + slots.count; ++slot) {
    size = AddSizes(size, in.Ranked(slot, shape->size())[*axis]);
  }
  return {{shape, JoinedSizes(in, slots.first, slots.count, *shape)}};
}

OutputFacts Pack(const Operands& in) {
  const int count = in.node.input_count();
  PartialShape shape = Agreed(in, 0, count);
  if (!shape) return {};
  shape = WithAxis(shape, AxisIndex(in.node.IntAttr("axis").value_or(0), std::ssize(*shape) + 1),
                   count);
  return {{shape, shape ? JoinedSizes(in, 0, count, *shape) : std::nullopt}};
}

// Zero if there are so many that they cannot be a model's.
int OutputCount(const Operands& in) {
  const int count = in.node.output_count().value_or(0);
  return count <= 16 * kLongestInts ? count : 0;
}

OutputFacts Unpack(const Operands& in) {
  if (!in.shape(0)) return {};
  Shape shape = *in.shape(0);
  const auto axis = AxisIndex(in.node.IntAttr("axis").value_or(0), std::ssize(shape));
  if (!axis) return {};
  shape.erase(shape.begin() + *axis);
  OutputFacts outputs(OutputCount(in), {shape});
  if (in.sizes(0) && in.sizes(0)->size() == outputs.size()) {
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].sizes = Shape{(*in.sizes(0))[i]};
  }
  return outputs;
}

OutputFacts Split(const Operands& in) {
  const auto axis = in.shape(1) ? in.Axis(0, std::ssize(*in.shape(1))) : std::nullopt;
  if (!axis) return {};
  Shape shape = *in.shape(1);
  shape[*axis] = DivideSize(shape[*axis], OutputCount(in));
  return OutputFacts(OutputCount(in), {shape});
}

OutputFacts SplitV(const Operands& in) {
  const auto axis = in.shape(0) ? in.Axis(2, std::ssize(*in.shape(0))) : std::nullopt;
  if (!axis || !in.ints(1) || std::ssize(*in.ints(1)) != OutputCount(in)) return {};
  const int64_t whole = (*in.shape(0))[*axis];
  int64_t named = 0;
  for (const int64_t size : *in.ints(1)) named = AddSizes(named, std::max<int64_t>(size, 0));
  OutputFacts outputs;
  for (const int64_t size : *in.ints(1)) {
    const int64_t rest = named >= 0 && whole >= named ? whole - named : kUnknownSize;
    (*outputs.emplace_back(ShapeFacts{in.shape(0)}).shape)[*axis] = size >= 0 ? size : rest;
  }
  return outputs;
}

// Where the bounds vary, as in a loop, the masks or the sizes still say much.
PartialShape SliceAtUnknownPlace(const Operands& in) {
  if (in.node.op() == Op::kSlice) return SpelledShape(in, 2);
  const auto mask = [&](absl::string_view name) { return in.node.IntAttr(name).value_or(0); };
  if (!in.shape(0) || !in.ints(3) || in.ints(3)->size() > 31) return std::nullopt;
  if (mask("ellipsis_mask") != 0 || mask("new_axis_mask") != 0) return std::nullopt;
  Shape shape;
  for (size_t axis = 0; axis < in.shape(0)->size(); ++axis) {
    const bool is_listed = axis < in.ints(3)->size();
    const auto has = [&](absl::string_view name) { return (mask(name) >> axis & 1) != 0; };
    if (is_listed && has("shrink_axis_mask")) continue;
    const bool is_whole =
        !is_listed || (has("begin_mask") && has("end_mask") && (*in.ints(3))[axis] == 1);
    shape.push_back(is_whole ? (*in.shape(0))[axis] : kUnknownSize);
  }
  return shape;
}

OutputFacts Slice(const Operands& in) {
  if (!in.ints(1) || !in.ints(2)) return {{SliceAtUnknownPlace(in)}};
  const std::optional<SlicePlan> plan = SlicePlan::Of(in);
  if (!plan) return {};
  ShapeFacts result{plan->shape};
  if (in.sizes(0) && plan->counts.size() == 1 && plan->shape.size() <= 1 &&
      std::ssize(*in.sizes(0)) == (*in.shape(0))[0]) {
    result.sizes.emplace();
    for (int64_t i = 0; i < plan->counts[0]; ++i) {
      result.sizes->push_back((*in.sizes(0))[plan->starts[0] + i * plan->steps[0]]);
    }
  }
  return {result};
}

// The first `batch` axes of a gather's table go with those of its indices, which pick along `axis`.
struct GatherAxes {
  static std::optional<GatherAxes> Of(const Operands& in) {
    if (!in.shape(0) || !in.shape(1)) return std::nullopt;
    const int64_t rank = std::ssize(*in.shape(0));
    int64_t batch = in.node.IntAttr("batch_dims").value_or(0);
    if (batch < 0) batch += std::ssize(*in.shape(1));
    if (batch < 0 || batch > std::ssize(*in.shape(1))) return std::nullopt;
    const auto axis = in.node.op() == Op::kGatherV2 ? in.Axis(2, rank) : AxisIndex(batch, rank);
    if (!axis || *axis < batch) return std::nullopt;
    return GatherAxes{static_cast<int>(batch), *axis};
  }

  int batch;
  int axis;
};

OutputFacts Gather(const Operands& in) {
  const std::optional<GatherAxes> axes = GatherAxes::Of(in);
  if (!axes) return {};
  Shape shape = *in.shape(0);
  shape.insert(shape.erase(shape.begin() + axes->axis), in.shape(1)->begin() + axes->batch,
               in.shape(1)->end());
  if (!in.sizes(0) || !in.ints(1) || shape.size() > 1) return {{shape}};
  Shape sizes;
  for (const int64_t index : *in.ints(1)) {
    if (index < 0 || index >= std::ssize(*in.sizes(0))) return {};
    sizes.push_back((*in.sizes(0))[index]);
  }
  return {{shape, sizes}};
}

}  // namespace shape

namespace evaluate {

Tensors Slice(const Evaluation& op) {
  if (!op.operands.ints(1) || !op.operands.ints(2)) return {};
  const SlicePlan plan = *SlicePlan::Of(op.operands);
  Shape strides = StridesOf(op.inputs[0].shape());
  int64_t start = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    start += plan.starts[axis] * strides[axis];
    strides[axis] *= plan.steps[axis];
  }
  return CopyView(op, op.inputs[0], {plan.counts, strides, start}, plan.shape);
}

// Takes a run from each part in turn: all that it has for one index of the axes before `axis`.
Tensors Join(const Evaluation& op, absl::Span<const Tensor> parts, int axis) {
  const Shape& shape = op.shapes[0];
  const int64_t rounds = ElementCount(absl::MakeSpan(shape).first(axis)).value_or(0);
  const size_t width = SizeOf(op.node().output_type());
  size_t part = 0;
  int64_t round = 0;
  int64_t taken = 0;
  return op.Make(shape, [&](char* out, int64_t count) {
    while (count > 0) {
      const int64_t run = parts[part].size() / rounds;
      const int64_t length = std::min(run - taken, count);
      out = std::copy_n(Element(parts[part], round * run + taken), length * width, out);
      count -= length;
      taken += length;
      if (taken < run) continue;
      taken = 0;
      part = (part + 1) % parts.size();
      if (part == 0) ++round;
    }
    return true;
  });
}

Tensors Concat(const Evaluation& op) {
  const ConcatSlots slots(op.node());
  const absl::Span<const Tensor> parts = op.inputs.subspan(slots.first, slots.count);
  const int axis = *op.operands.Axis(slots.axis, std::ssize(op.shapes[0]));
  for (const Tensor& part : parts) {
    Shape shape = part.shape();
    shape[axis] = op.shapes[0][axis];
    if (shape != op.shapes[0]) return {};
  }
  return Join(op, parts, axis);
}

Tensors Pack(const Evaluation& op) {
  for (const Tensor& part : op.inputs) {
    if (part.shape() != op.inputs[0].shape()) return {};
  }
  const int64_t axis = op.node().IntAttr("axis").value_or(0);
  return Join(op, op.inputs, *AxisIndex(axis, std::ssize(op.shapes[0])));
}

Tensors Split(const Evaluation& op) {
  const Op kind = op.node().op();
  const Tensor& input = op.inputs[kind == Op::kSplit ? 1 : 0];
  const int axis = kind == Op::kUnpack
                       ? *AxisIndex(op.node().IntAttr("axis").value_or(0), input.rank())
                       : *op.operands.Axis(kind == Op::kSplit ? 0 : 2, input.rank());
  const Shape strides = StridesOf(input.shape());
  Tensors outputs;
  int64_t taken = 0;
  for (const Shape& shape : op.shapes) {
    Shape counts = input.shape();
    counts[axis] = kind == Op::kUnpack ? 1 : shape[axis];
    if (counts[axis] > input.shape()[axis] - taken) return {};
    const Tensors part = CopyView(op, input, {counts, strides, taken * strides[axis]}, shape);
    if (part.empty()) return {};
    outputs.push_back(part[0]);
    taken += counts[axis];
  }
  return taken == input.shape()[axis] ? outputs : Tensors();
}

Tensors Gather(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const Tensor& indices = op.inputs[1];
  if (!IsInteger(indices.dtype())) return {};
  const shape::GatherAxes axes = *shape::GatherAxes::Of(op.operands);
  const absl::Span<const int64_t> sizes = input.shape();
  if (sizes.first(axes.batch) != absl::MakeSpan(indices.shape()).first(axes.batch)) return {};
  const int axis = axes.axis;
  const int64_t size = input.shape()[axis];
  for (int64_t i = 0; i < indices.size(); ++i) {
    if (indices.IntAt(i) < 0 || indices.IntAt(i) >= size) return {};
  }
  const int64_t inner = StridesOf(input.shape())[axis];
  const int64_t tables = *ElementCount(sizes.subspan(axes.batch, axis - axes.batch));
  const int64_t picks = *ElementCount(absl::MakeSpan(indices.shape()).subspan(axes.batch));
  int64_t row = 0;
  return CopyRuns(op, input, op.shapes[0], inner, [&] {
    const int64_t table = row / picks;
    const int64_t index = indices.IntAt(table / tables * picks + row % picks);
    ++row;
    return (table * size + index) * inner;
  });
}

}  // namespace evaluate

namespace axes {

std::optional<AxisMap> Stacked(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  const int64_t axis = in.node.IntAttr("axis").value_or(0);
  axes.insert(axes.begin() + *AxisIndex(axis, std::ssize(axes) + 1), kMixedAxis);
  return axes;
}

std::optional<AxisMap> Sliced(const Operands& in) {
  if (in.node.IntAttr("new_axis_mask").value_or(0) != 0) return std::nullopt;
  if (!in.ints(1) || !in.ints(2)) return std::nullopt;
  const SlicePlan plan = *SlicePlan::Of(in);
  const Shape& input = *in.shape(0);
  AxisMap axes = SameAxes(input.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (plan.counts[axis] != input[axis] || plan.steps[axis] != 1) axes[axis] = kMixedAxis;
  }
  return axes;
}

}  // namespace axes

}  // namespace

std::vector<OpRecord> SlicingOps() {
  using enum Op;
  const auto concat = [](Op op, int axis_slot) {
    return WithAxes({AxisForm::kNamedAxes, axis_slot},
                    {{op}, kMayAlias, shape::Concat, evaluate::Concat, {}, {Crossing::kConcat}});
  };
  const auto split = [](Op op, int axis_slot, ShapeRule rule) {
    return WithAxes({AxisForm::kNamedAxes, axis_slot},
                    {{op}, kMayAlias, rule, evaluate::Split, {}, {Crossing::kSplit}});
  };
  const auto slice = [](Op op, AxisForm form) {
    constexpr Crossing kCrossing = {Crossing::kAxisMap, Crossing::kAnything, axes::Sliced};
    return WithAxes(form,
                    {{op}, kMayAlias | kMayBeIdle, shape::Slice, evaluate::Slice, {}, kCrossing});
  };
  // clang-format off
  return {
      concat(kConcat, 0),
      concat(kConcatV2, -1),
      {{kPack}, kMayAlias, shape::Pack, evaluate::Pack, {},
       {Crossing::kStack, Crossing::kAnything, axes::Stacked}},
      {{kUnpack}, kMayAlias, shape::Unpack, evaluate::Split},
      split(kSplit, 0, shape::Split),
      split(kSplitV, 2, shape::SplitV),
      slice(kSlice, {AxisForm::kRowPerAxis, 1, 2}),
      slice(kStridedSlice, {}),
      {{kGather, kGatherV2}, 0, shape::Gather, evaluate::Gather},
      {.ops = {kResourceGather}, .traits = kOnlyReadsState, .shape = shape::Gather,
       .on_value = {kGather, "Tparams"}, .run = evaluate::Gather},
  };
  // clang-format on
}

}  // namespace graphfold
