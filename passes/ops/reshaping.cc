// Ops that rearrange, repeat or pad one tensor, or make one of a given shape.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "passes/ops/copying.h"
#include "passes/ops/families.h"

namespace graphfold {
namespace {

namespace shape {

// The output holds the elements of input 0, in the same order.
template <PartialShape (*kShapeOf)(const Operands&)>
OutputFacts Rearranged(const Operands& in) {
  PartialShape shape = kShapeOf(in);
  const bool holds_sizes = shape && shape->size() <= 1;
  return {{std::move(shape), holds_sizes ? in.sizes(0) : std::nullopt}};
}

PartialShape Reshape(const Operands& in) {
  PartialShape shape = SpelledShape(in, 1);
  if (!shape || !in.shape(0)) return shape;
  // A size that may be -1 stands for what the others leave of the input's elements.
  Shape input = *in.shape(0);
  int64_t* open = nullptr;
  int64_t divisor = 1;
  for (int64_t& size : *shape) {
    const auto twin = size <= kFirstSymbol ? std::ranges::find(input, size) : input.end();
    if (twin != input.end()) {
      input.erase(twin);
    } else if (size >= 0) {
      divisor = MultiplySizes(divisor, size);
    } else if (std::exchange(open, &size) != nullptr) {
      return shape;
    }
  }
  if (open == nullptr || *open != kUnknownSize || divisor <= 0) return shape;
  int64_t known = 1;
  int64_t symbolic = 1;
  for (const int64_t size : input) {
    int64_t& product = size >= 0 ? known : symbolic;
    product = MultiplySizes(product, size);
  }
  if (known >= 0 && known % divisor == 0) *open = MultiplySizes(known / divisor, symbolic);
  return shape;
}

PartialShape Squeeze(const Operands& in) {
  const std::optional<std::vector<bool>> dropped = SqueezedAxes(in);
  if (!dropped) return std::nullopt;
  Shape shape;
  for (size_t i = 0; i < dropped->size(); ++i) {
    if (!(*dropped)[i]) shape.push_back((*in.shape(0))[i]);
  }
  return shape;
}

PartialShape ExpandDims(const Operands& in) {
  if (!in.shape(0)) return std::nullopt;
  return WithAxis(in.shape(0), in.Axis(1, std::ssize(*in.shape(0)) + 1), 1);
}

PartialShape Transpose(const Operands& in) {
  if (!in.ints(1)) return std::nullopt;
  const Shape input = in.Ranked(0, in.ints(1)->size());
  Shape shape;
  for (const int64_t axis : *in.ints(1)) {
    const std::optional<int> index = AxisIndex(axis, std::ssize(input));
    if (!index) return std::nullopt;
    shape.push_back(input[*index]);
  }
  return shape;
}

PartialShape Pad(const Operands& in) {
  if (!in.ints(1)) return in.shape(0) ? Shape(in.shape(0)->size(), kUnknownSize) : PartialShape();
  Shape shape = in.Ranked(0, in.ints(1)->size() / 2);
  for (size_t i = 0; i < shape.size() * 2; ++i) {
    shape[i / 2] = AddSizes(shape[i / 2], std::max((*in.ints(1))[i], kUnknownSize));
  }
  return shape;
}

PartialShape Tile(const Operands& in) {
  PartialShape shape = SpelledShape(in, 1);
  if (!shape) return std::nullopt;
  const Shape input = in.Ranked(0, shape->size());
  for (size_t i = 0; i < input.size(); ++i) (*shape)[i] = MultiplySizes((*shape)[i], input[i]);
  return shape;
}

PartialShape Range(const Operands& in) {
  const bool counts = in.ints(0) == Ints{0} && in.ints(2) == Ints{1};
  return counts && in.sizes(1) && in.sizes(1)->size() == 1 ? in.sizes(1) : Shape{kUnknownSize};
}

PartialShape Where(const Operands& in) {
  return Shape{kUnknownSize, in.shape(0) ? std::ssize(*in.shape(0)) : kUnknownSize};
}

std::optional<int> OneHotAxis(const Operands& in) {
  if (!in.shape(0)) return std::nullopt;
  return AxisIndex(in.node.IntAttr("axis").value_or(-1), std::ssize(*in.shape(0)) + 1);
}

PartialShape OneHot(const Operands& in) {
  const bool has_depth = in.sizes(1) && in.sizes(1)->size() == 1;
  return WithAxis(in.shape(0), OneHotAxis(in), has_depth ? in.sizes(1)->front() : kUnknownSize);
}

}  // namespace shape

namespace evaluate {

Tensors Reshape(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  absl::StatusOr<Tensor> view = Tensor::View(input.dtype(), op.shapes[0], input.bytes());
  const bool has_bad_size =
      op.node().op() == Op::kReshape &&
      (!op.operands.ints(1) ||
       std::ranges::any_of(*op.operands.ints(1), [](int64_t size) { return size < -1; }));
  return view.ok() && !has_bad_size ? Tensors{*std::move(view)} : Tensors();
}

Tensors Transpose(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const Ints& order = *op.operands.ints(1);
  Ints axes(input.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) return {};
  return CopyView(op, input, Permuted(input.shape(), order), op.shapes[0]);
}

Tensors Reverse(const Evaluation& op) {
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
  return CopyView(op, op.inputs[0], {shape, strides, start}, shape);
}

Tensors Broadcast(const Evaluation& op) {
  const Tensor& source = op.inputs[op.node().op() == Op::kFill ? 1 : 0];
  const Shape& shape = op.shapes[0];
  if (BroadcastSymbolically(source.shape(), shape) != shape) return {};
  return CopyView(op, source, {shape, BroadcastStrides(source.shape(), shape.size())}, shape);
}

Tensors Tile(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  if (!op.operands.ints(1) || std::ssize(*op.operands.ints(1)) != input.rank()) return {};
  const Shape from = StridesOf(input.shape());
  Shape counts;
  Shape strides;
  for (int axis = 0; axis < input.rank(); ++axis) {
    counts.insert(counts.end(), {(*op.operands.ints(1))[axis], input.shape()[axis]});
    strides.insert(strides.end(), {0, from[axis]});
  }
  return CopyView(op, input, {counts, strides}, op.shapes[0]);
}

Tensors Pad(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const Shape& shape = op.shapes[0];
  if (op.inputs[1].shape() != Shape{input.rank(), 2} || op.inputs.back().size() == 0) return {};
  static constexpr char kZero[16] = {};
  const char* filler = op.inputs.size() > 2 ? Element(op.inputs[2], 0) : kZero;
  // The last axes, if they get no padding, move as one run.
  int rank = input.rank();
  while (rank > 0 && shape[rank - 1] == input.shape()[rank - 1]) --rank;
  const int64_t run = ElementCount(absl::MakeSpan(shape).subspan(rank)).value_or(0);
  const Shape strides = StridesOf(shape);
  const auto source_of = [&](int64_t position) -> const char* {
    int64_t source = 0;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t index =
          position / strides[axis] % shape[axis] - op.inputs[1].IntAt(int64_t{2} * axis);
      if (index < 0 || index >= input.shape()[axis]) return nullptr;
      source = source * input.shape()[axis] + index;
    }
    return Element(input, source * run + position % run);
  };
  const size_t width = SizeOf(input.dtype());
  int64_t position = 0;
  return op.Make(shape, [&](char* out, int64_t count) {
    for (const int64_t end = position + count; position < end;) {
      const int64_t length = std::min(run - position % run, end - position);
      const char* source = source_of(position);
      for (int64_t i = 0; source == nullptr && i < length; ++i)
        out = std::copy_n(filler, width, out);
      if (source != nullptr) out = std::copy_n(source, length * width, out);
      position += length;
    }
    return true;
  });
}

// Versions of TensorFlow round a fractional step differently, even into another
// length, so a range of floats folds only where every version is exact.
Tensors Range(const Evaluation& op) {
  constexpr double kFinestStep = 1.0 / 1024;
  const DType dtype = op.inputs[0].dtype();
  const bool is_real = dtype == DType::kFloat || dtype == DType::kDouble;
  double bounds[3];
  for (int slot = 0; slot < 3; ++slot) {
    const Tensor& input = op.inputs[slot];
    if (input.size() != 1 || !(is_real || Evaluation::HoldsInts(dtype))) return {};
    const double bound = bounds[slot] =
        is_real ? OperandAt(input, 0) : static_cast<double>(input.IntAt(0));
    const double unit = bound == std::trunc(bound) ? 1 : kFinestStep;
    if (!(std::fabs(bound) < (is_real ? 0x1p23 : 0x1p50)) || std::fmod(bound, unit) != 0) return {};
  }
  const double start = bounds[0];
  const double step = bounds[2];
  const double length = std::ceil((bounds[1] - start) / step);
  const bool is_whole = start == std::trunc(start) && step == std::trunc(step);
  const double reach = std::fmax(std::fabs(start), std::fabs(bounds[1]));
  if (step == 0 || (bounds[1] - start) / step < 0 || (!is_whole && reach >= 0x1p23 * kFinestStep))
    return {};
  const Shape shape = {static_cast<int64_t>(length)};
  double index = 0;
  if (is_real) return op.Compute(shape, [&] { return Real(start + step * index++); });
  return op.Compute(shape, [&] { return Whole(start + step * index++); });
}

Tensors Where(const Evaluation& op) {
  const Tensor& flags = op.inputs[0];
  const bool is_real = IsFloating(flags.dtype());
  if (flags.rank() == 0 || !(is_real || Evaluation::HoldsInts(flags.dtype()))) return {};
  const auto is_set = [&](int64_t at) {
    return is_real ? OperandAt(flags, at) != 0 : flags.IntAt(at) != 0;
  };
  int64_t count = 0;
  for (int64_t at = 0; at < flags.size(); ++at) count += is_set(at) ? 1 : 0;
  const Shape strides = StridesOf(flags.shape());
  int64_t at = 0;
  int axis = 0;
  return op.Compute({count, flags.rank()}, [&] {
    while (!is_set(at)) ++at;
    const int64_t index = at / strides[axis] % flags.shape()[axis];
    axis = (axis + 1) % flags.rank();
    if (axis == 0) ++at;
    return Whole(index);
  });
}

Tensors OneHot(const Evaluation& op) {
  const Tensor& indices = op.inputs[0];
  if (!IsInteger(indices.dtype()) || op.inputs[2].rank() != 0 || op.inputs[3].rank() != 0)
    return {};
  const Shape& shape = op.shapes[0];
  const int axis = *shape::OneHotAxis(op.operands);
  Shape index_strides = StridesOf(indices.shape());
  index_strides.insert(index_strides.begin() + axis, 0);
  Shape class_strides(shape.size(), 0);
  class_strides[axis] = 1;
  Cursor index(shape, index_strides);
  Cursor own_class(shape, class_strides);
  return op.Collect(shape, [&] {
    return Element(op.inputs[indices.IntAt(index.Next()) == own_class.Next() ? 2 : 3], 0);
  });
}

}  // namespace evaluate

namespace run {

Tensors MirrorPad(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  if (!op.operands.ints(1) || op.inputs[1].shape() != Shape{input.rank(), 2}) return {};
  const Ints& pads = *op.operands.ints(1);
  // REFLECT does not repeat the element at the edge.
  const int64_t skipped = op.node().StringAttr("mode") == "REFLECT" ? 1 : 0;
  int axes = 0;
  for (int i = 0; i < std::ssize(pads); ++i) {
    if (pads[i] == 0) continue;
    if (pads[i] > input.shape()[i / 2] - skipped) return {};
    axes = i / 2 + 1;
  }
  return MapIndices(op, input, op.shapes[0], axes, [&](int axis, int64_t index) {
    const int64_t size = input.shape()[axis];
    const int64_t at = index - pads[int64_t{2} * axis];
    if (at < 0) return skipped - at - 1;
    return at < size ? at : 2 * size - 1 - skipped - at;
  });
}

Tensors Roll(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const std::optional<Ints>& shifts = op.operands.ints(1);
  const std::optional<Ints>& named = op.operands.ints(2);
  if (!shifts || !named || shifts->size() != named->size() || input.size() == 0) return {};
  Shape totals;
  for (size_t i = 0; i < named->size(); ++i) {
    const std::optional<int> axis = AxisIndex((*named)[i], input.rank());
    if (!axis) return {};
    totals.resize(std::max<size_t>(totals.size(), *axis + 1));
    totals[*axis] = (totals[*axis] + (*shifts)[i] % input.shape()[*axis]) % input.shape()[*axis];
  }
  const int axes = static_cast<int>(totals.size());
  return MapIndices(op, input, input.shape(), axes, [&](int axis, int64_t index) {
    return (index - totals[axis] + input.shape()[axis]) % input.shape()[axis];
  });
}

Tensors KeepBand(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const auto is_number = [&](int slot) {
    return op.operands.ints(slot).value_or(Ints()).size() == 1;
  };
  if (input.rank() < 2 || !is_number(1) || !is_number(2)) return {};
  const int64_t below = op.inputs[1].IntAt(0);
  const int64_t above = op.inputs[2].IntAt(0);
  const int64_t columns = input.shape().back();
  int64_t position = 0;
  return CopyRuns(op, input, input.shape(), 1, [&] {
    const int64_t at = position++;
    const int64_t diagonal = at % columns - at / columns % input.shape().end()[-2];
    const bool is_kept = (below < 0 || -diagonal <= below) && (above < 0 || diagonal <= above);
    return is_kept ? at : -1;
  });
}

// Unlike evaluate::Range, it takes fractions that no float holds exactly.
Tensors RangeOfFloats(const Evaluation& op) {
  const auto is_float = [](const Tensor& t) { return t.dtype() == DType::kFloat && t.size() == 1; };
  if (!std::ranges::all_of(op.inputs, is_float)) return {};
  const auto start = op.inputs[0].Get<float>(0);
  const auto step = op.inputs[2].Get<float>(0);
  const float length = std::ceil((op.inputs[1].Get<float>(0) - start) / step);
  if (!(length >= 0 && length < 0x1p31F)) return {};
  double index = 0;
  return op.Compute({static_cast<int64_t>(length)}, [&] { return Real(start + step * index++); });
}

}  // namespace run

namespace axes {

std::optional<AxisMap> Squeezed(const Operands& in) {
  const std::vector<bool> dropped = *SqueezedAxes(in);
  AxisMap axes = SameAxes(dropped.size());
  std::erase_if(axes, [&](int axis) { return dropped[axis]; });
  return axes;
}

std::optional<AxisMap> Expanded(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  axes.insert(axes.begin() + *in.Axis(1, std::ssize(axes) + 1), kMixedAxis);
  return axes;
}

std::optional<AxisMap> Transposed(const Operands& in) {
  const AxisMap axes(in.ints(1)->begin(), in.ints(1)->end());
  return std::ranges::is_permutation(axes, SameAxes(in.shape(0)->size())) ? std::optional(axes)
                                                                          : std::nullopt;
}

std::optional<AxisMap> Tiled(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  if (!in.sizes(1) || in.sizes(1)->size() != axes.size()) return std::nullopt;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if ((*in.sizes(1))[axis] != 1) axes[axis] = kMixedAxis;
  }
  return axes;
}

std::optional<AxisMap> Broadcast(const Operands& in) {
  const Shape& input = *in.shape(0);
  const Shape output = *SpelledShape(in, 1);
  if (output.size() < input.size()) return std::nullopt;
  AxisMap axes(output.size(), kMixedAxis);
  const size_t added = output.size() - input.size();
  for (int axis = 0; axis < std::ssize(input); ++axis) {
    if (input[axis] > 1) axes[added + axis] = axis;
  }
  return axes;
}

std::optional<AxisMap> Padded(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  if (!in.ints(1) || in.ints(1)->size() != 2 * axes.size()) return std::nullopt;
  for (size_t i = 0; i < in.ints(1)->size(); ++i) {
    if ((*in.ints(1))[i] != 0) axes[i / 2] = kMixedAxis;
  }
  return axes;
}

}  // namespace axes

}  // namespace

std::vector<OpRecord> ReshapingOps() {
  using enum Op;
  constexpr uint32_t kRearranges = kMayAlias | kKeepsRoot | kMayBeIdle;
  constexpr AxisForm kRows = {AxisForm::kRowPerAxis};
  const auto along = [](auto axes, Crossing::Commutes commutes = Crossing::kAnything) {
    return Crossing{Crossing::kAxisMap, commutes, axes};
  };
  // clang-format off
  return {
      {{kReshape}, kRearranges | kReshapes, shape::Rearranged<shape::Reshape>, evaluate::Reshape,
       {}, {Crossing::kReshape}},
      {{kSqueeze}, kRearranges | kReshapes, shape::Rearranged<shape::Squeeze>, evaluate::Reshape,
       {}, along(axes::Squeezed)},
      {{kExpandDims}, kRearranges | kReshapes, shape::Rearranged<shape::ExpandDims>,
       evaluate::Reshape, {}, along(axes::Expanded)},
      {{kTranspose}, kRearranges, OneShape<shape::Transpose>, evaluate::Transpose, {},
       along(axes::Transposed)},
      WithAxes(kRows, {{kTile}, kRearranges, OneShape<shape::Tile>, evaluate::Tile, {},
                       along(axes::Tiled)}),
      {{kBroadcastTo}, kRearranges, ShapeSpelledBy<1>, evaluate::Broadcast, {},
       along(axes::Broadcast)},
      WithAxes({AxisForm::kNamedAxes}, {{kReverseV2}, kMayAlias, SameShape, evaluate::Reverse}),
      WithAxes(kRows, {{kPad}, kMayAlias | kMayBeIdle, OneShape<shape::Pad>, evaluate::Pad, {},
                       along(axes::Padded, Crossing::kNegativeScale)}),
      WithAxes(kRows, {{kPadV2}, kMayAlias, OneShape<shape::Pad>, evaluate::Pad}),
      RunBy(run::MirrorPad, WithAxes(kRows, {{kMirrorPad}, kMayAlias, OneShape<shape::Pad>, nullptr,
                                             {}, along(axes::Padded)})),
      {.ops = {kRoll}, .run = run::Roll},
      {.ops = {kMatrixBandPart}, .run = run::KeepBand},
      {{kFill}, 0, ShapeSpelledBy<0>, evaluate::Broadcast},
      RunBy(run::RangeOfFloats,
            {{kRange}, kSizedByValues, OneShape<shape::Range>, evaluate::Range}),
      {{kWhere}, kSizedByValues, OneShape<shape::Where>, evaluate::Where},
      {{kOneHot}, 0, OneShape<shape::OneHot>, evaluate::OneHot},
  };
  // clang-format on
}

}  // namespace graphfold
