#include <algorithm>
#include <numeric>

#include "passes/analysis/evaluation.h"

// Ops that move elements without looking at them.
namespace graphfold {
namespace {

using Outputs = Evaluation::Outputs;

// A tensor of the elements at the addresses that `next()` gives.
template <typename Next>
Outputs Collect(const Evaluation& op, const Shape& shape, Next next) {
  const size_t width = SizeOf(op.node().output_type());
  return op.Make(shape, [&](char* out, int64_t count) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * width, next(), width);
    return true;
  });
}

const char* Element(const Tensor& tensor, int64_t index) {
  return tensor.bytes().data() + index * SizeOf(tensor.dtype());
}

Outputs Walk(const Evaluation& op, const Tensor& source, Cursor cursor, const Shape& shape) {
  return Collect(op, shape, [&] { return Element(source, cursor.Next()); });
}

int64_t SizeAfter(const Shape& shape, int axis) { return StridesOf(shape)[axis]; }

Outputs Reshape(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  absl::StatusOr<Tensor> view = Tensor::View(input.dtype(), op.shapes[0], input.bytes());
  const bool has_bad_size =
      op.node().op() == Op::kReshape &&
      (!op.operands.ints(1) ||
       std::ranges::any_of(*op.operands.ints(1), [](int64_t size) { return size < -1; }));
  return view.ok() && !has_bad_size ? Outputs{*std::move(view)} : Outputs();
}

Outputs Transpose(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const Ints& order = *op.operands.ints(1);
  Ints axes(input.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) return {};
  const Shape from = StridesOf(input.shape());
  Shape strides;
  for (const int64_t axis : order) strides.push_back(from[axis]);
  return Walk(op, input, {op.shapes[0], strides}, op.shapes[0]);
}

Outputs Slice(const Evaluation& op) {
  const SlicePlan plan = *SlicePlan::Of(op.operands);
  Shape strides = StridesOf(op.inputs[0].shape());
  int64_t start = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    start += plan.starts[axis] * strides[axis];
    strides[axis] *= plan.steps[axis];
  }
  return Walk(op, op.inputs[0], {plan.counts, strides, start}, plan.shape);
}

Outputs Reverse(const Evaluation& op) {
  const std::optional<std::vector<bool>> reversed = ReducedAxes(op.operands);
  if (!reversed) return {};
  const Shape& shape = op.shapes[0];
  Shape strides = StridesOf(shape);
  int64_t start = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!(*reversed)[axis]) continue;
    start += (shape[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  return Walk(op, op.inputs[0], {shape, strides, start}, shape);
}

Outputs Broadcast(const Evaluation& op) {
  const Tensor& source = op.inputs[op.node().op() == Op::kFill ? 1 : 0];
  const Shape& shape = op.shapes[0];
  if (BroadcastSymbolically(source.shape(), shape) != shape) return {};
  return Walk(op, source, Cursor::Broadcasting(source.shape(), shape), shape);
}

Outputs Tile(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  if (!op.operands.ints(1) || std::ssize(*op.operands.ints(1)) != input.rank()) return {};
  const Shape from = StridesOf(input.shape());
  Shape counts;
  Shape strides;
  for (int axis = 0; axis < input.rank(); ++axis) {
    counts.insert(counts.end(), {(*op.operands.ints(1))[axis], input.shape()[axis]});
    strides.insert(strides.end(), {0, from[axis]});
  }
  return Walk(op, input, {counts, strides}, op.shapes[0]);
}

// Takes a run from each part in turn: all that it has for one index of the axes before `axis`.
Outputs Join(const Evaluation& op, absl::Span<const Tensor> parts, int axis) {
  const Shape& shape = op.shapes[0];
  const int64_t rounds = ElementCount(absl::MakeSpan(shape).first(axis)).value_or(0);
  size_t part = 0;
  int64_t round = 0;
  int64_t taken = 0;
  return Collect(op, shape, [&] {
    while (taken == parts[part].size() / rounds) {
      taken = 0;
      part = (part + 1) % parts.size();
      if (part == 0) ++round;
    }
    return Element(parts[part], round * (parts[part].size() / rounds) + taken++);
  });
}

Outputs Concat(const Evaluation& op) {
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

Outputs Pack(const Evaluation& op) {
  for (const Tensor& part : op.inputs) {
    if (part.shape() != op.inputs[0].shape()) return {};
  }
  const int64_t axis = op.node().IntAttr("axis").value_or(0);
  return Join(op, op.inputs, *AxisIndex(axis, std::ssize(op.shapes[0])));
}

Outputs Split(const Evaluation& op) {
  const Op kind = op.node().op();
  const Tensor& input = op.inputs[kind == Op::kSplit ? 1 : 0];
  const int axis = kind == Op::kUnpack
                       ? *AxisIndex(op.node().IntAttr("axis").value_or(0), input.rank())
                       : *op.operands.Axis(kind == Op::kSplit ? 0 : 2, input.rank());
  const Shape strides = StridesOf(input.shape());
  Outputs outputs;
  int64_t taken = 0;
  for (const Shape& shape : op.shapes) {
    Shape counts = input.shape();
    counts[axis] = kind == Op::kUnpack ? 1 : shape[axis];
    if (counts[axis] > input.shape()[axis] - taken) return {};
    const Outputs part = Walk(op, input, {counts, strides, taken * strides[axis]}, shape);
    if (part.empty()) return {};
    outputs.push_back(part[0]);
    taken += counts[axis];
  }
  return taken == input.shape()[axis] ? outputs : Outputs();
}

Outputs Gather(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const Tensor& indices = op.inputs[1];
  if (!IsInteger(indices.dtype())) return {};
  const int axis = op.node().op() == Op::kGather ? 0 : *op.operands.Axis(2, input.rank());
  const int64_t size = input.shape()[axis];
  for (int64_t i = 0; i < indices.size(); ++i) {
    if (indices.IntAt(i) < 0 || indices.IntAt(i) >= size) return {};
  }
  const int64_t inner = SizeAfter(input.shape(), axis);
  int64_t position = 0;
  return Collect(op, op.shapes[0], [&] {
    const int64_t row = position / inner;
    const int64_t source_row = row / indices.size() * size + indices.IntAt(row % indices.size());
    return Element(input, source_row * inner + position++ % inner);
  });
}

Outputs Pad(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const Shape& shape = op.shapes[0];
  if (op.inputs[1].shape() != Shape{input.rank(), 2} || op.inputs.back().size() == 0) return {};
  static constexpr char kZero[16] = {};
  const char* filler = op.inputs.size() > 2 ? Element(op.inputs[2], 0) : kZero;
  const Shape strides = StridesOf(shape);
  int64_t position = 0;
  return Collect(op, shape, [&] {
    const int64_t current = position++;
    int64_t source = 0;
    for (int axis = 0; axis < input.rank(); ++axis) {
      const int64_t index =
          current / strides[axis] % shape[axis] - op.inputs[1].IntAt(int64_t{2} * axis);
      if (index < 0 || index >= input.shape()[axis]) return filler;
      source = source * input.shape()[axis] + index;
    }
    return Element(input, source);
  });
}

Outputs Select(const Evaluation& op) {
  const Shape& shape = op.shapes[0];
  Shape condition = op.inputs[0].shape();
  if (op.node().op() == Op::kSelect) {
    // Its condition is a scalar, one flag for each row, or one for each element.
    if (condition.size() == 1 && !shape.empty() && condition[0] == shape[0]) {
      condition.resize(shape.size(), 1);
    } else if (!condition.empty() && condition != shape) {
      return {};
    }
    if (op.inputs[2].shape() != shape) return {};
  }
  Cursor flags = Cursor::Broadcasting(condition, shape);
  Cursor then = Cursor::Broadcasting(op.inputs[1].shape(), shape);
  Cursor otherwise = Cursor::Broadcasting(op.inputs[2].shape(), shape);
  return Collect(op, shape, [&] {
    const char* if_true = Element(op.inputs[1], then.Next());
    const char* if_false = Element(op.inputs[2], otherwise.Next());
    return op.inputs[0].IntAt(flags.Next()) != 0 ? if_true : if_false;
  });
}

// The shape rule has worked out the value already.
Outputs Measure(const Evaluation& op) {
  const std::optional<Shape> sizes = ShapeRuleOf(op.node().op())(op.operands)[0].sizes;
  if (!IsFullyKnown(sizes)) return {};
  return {Tensor::OfInts(op.node().output_type(), op.shapes[0], *sizes)};
}

}  // namespace

Evaluator LayoutEvaluatorOf(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case kReshape: case kSqueeze: case kExpandDims: return Reshape;
    case kTranspose: return Transpose;
    case kSlice: case kStridedSlice: return Slice;
    case kReverseV2: return Reverse;
    case kFill: case kBroadcastTo: return Broadcast;
    case kTile: return Tile;
    case kConcat: case kConcatV2: return Concat;
    case kPack: return Pack;
    case kSplit: case kSplitV: case kUnpack: return Split;
    case kGather: case kGatherV2: return Gather;
    case kPad: case kPadV2: return Pad;
    case kSelect: case kSelectV2: return Select;
    case kShape: case kSize: case kRank: return Measure;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace graphfold
