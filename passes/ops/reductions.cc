// Ops that reduce a tensor along some axes, or to its size.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "passes/ops/arithmetic.h"
#include "passes/ops/copying.h"
#include "passes/ops/families.h"
#include "passes/ops/floats.h"
#include "passes/ops/norm_runs.h"

namespace graphfold {
namespace {

namespace shape {

OutputFacts ShapeOfEach(const Operands& in) {
  OutputFacts outputs;
  for (const ShapeFacts& input : in.inputs) {
    const int64_t rank = input.shape ? std::ssize(*input.shape) : kUnknownSize;
    outputs.push_back({Shape{rank}, SizesAs(in.node.output_type(), input.shape)});
  }
  return outputs;
}

int64_t Product(const Shape& sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) product = MultiplySizes(product, size);
  return product;
}

OutputFacts Size(const Operands& in) {
  const int64_t size = in.shape(0) ? Product(*in.shape(0)) : kUnknownSize;
  return {{Shape(), SizesAs(in.node.output_type(), Shape{size})}};
}

OutputFacts Rank(const Operands& in) {
  return {{Shape(), Shape{in.shape(0) ? std::ssize(*in.shape(0)) : kUnknownSize}}};
}

PartialShape Reduce(const Operands& in) {
  const std::optional<std::vector<bool>> reduced = ReducedAxes(in);
  if (!reduced) return std::nullopt;
  const bool keep_dims = in.node.BoolAttr("keep_dims") == true;
  Shape shape;
  for (size_t i = 0; i < reduced->size(); ++i) {
    if (!(*reduced)[i] || keep_dims) shape.push_back((*reduced)[i] ? 1 : (*in.shape(0))[i]);
  }
  return shape;
}

OutputFacts ReduceProduct(const Operands& in) {
  ShapeFacts result{Reduce(in)};
  if (in.sizes(0) && result.shape && ElementCount(*result.shape) == 1) {
    result.sizes = SizesAs(in.node.output_type(), Shape{Product(*in.sizes(0))});
  }
  return {result};
}

}  // namespace shape

namespace evaluate {

// Goes through the input with the reduced axes innermost. `terms` elements make one result.
struct Terms {
  static Terms Of(const Evaluation& op) {
    const Tensor& input = op.inputs[0];
    const std::vector<bool> reduced = *ReducedAxes(op.operands);
    const Shape from = StridesOf(input.shape());
    Shape counts;
    Shape strides;
    int64_t terms = 1;
    for (const bool inner : {false, true}) {
      for (int axis = 0; axis < input.rank(); ++axis) {
        if (reduced[axis] != inner) continue;
        counts.push_back(input.shape()[axis]);
        strides.push_back(from[axis]);
        if (inner) terms *= counts.back();
      }
    }
    return {{counts, strides}, terms};
  }

  Cursor cursor;
  int64_t terms;
};

Tensors Reduce(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  if (input.size() == 0) return {};
  Terms walk = Terms::Of(op);
  Cursor& cursor = walk.cursor;
  const int64_t terms = walk.terms;
  const Arithmetic arithmetic = RecordOf(op.node().op()).arithmetic;
  const bool is_mean = op.node().op() == Op::kMean;
  if (IsFloating(input.dtype())) {
    return op.Compute(op.shapes[0], [&] {
      double total = OperandAt(input, cursor.Next());
      for (int64_t i = 1; i < terms; ++i)
        total = arithmetic.real(total, OperandAt(input, cursor.Next()));
      return Real(is_mean ? total / static_cast<double>(terms) : total);
    });
  }
  return op.Compute(op.shapes[0], [&] {
    int64_t total = input.IntAt(cursor.Next());
    for (int64_t i = 1; i < terms; ++i)
      total = *arithmetic.whole(total, input.IntAt(cursor.Next()));
    return Whole(is_mean ? total / terms : total);
  });
}

// TensorFlow may round each step to 16 bits, so that 5,000 tenths add up to 256.
Tensors ReduceUnlessStepsRound(const Evaluation& op) {
  const bool only_chooses = op.node().op() == Op::kMax || op.node().op() == Op::kMin;
  const bool rounds = IsNarrowFloat(op.inputs[0].dtype()) && !only_chooses;
  return rounds && op.inputs[0].size() > 2 * *ElementCount(op.shapes[0]) ? Tensors() : Reduce(op);
}

// TensorFlow does not say which of equal elements wins, or what a NaN does. So only the runtime,
// which must give some answer, `kTakesFirst` as the kernels for CPUs do.
template <bool kTakesFirst>
Tensors FindExtreme(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const bool is_real = IsFloating(input.dtype());
  if (input.size() == 0 || op.inputs[1].rank() != 0) return {};
  if (!is_real && !Evaluation::HoldsInts(input.dtype())) return {};
  const long double sign = op.node().op() == Op::kArgMax ? 1 : -1;
  Terms walk = Terms::Of(op);
  std::vector<long double> row;
  return op.Compute(op.shapes[0], [&]() -> Whole {
    row.clear();
    for (int64_t i = 0; i < walk.terms; ++i) {
      const int64_t offset = walk.cursor.Next();
      row.push_back(is_real ? sign * OperandAt(input, offset) : sign * input.IntAt(offset));
      if (!kTakesFirst && std::isnan(row.back())) return std::nullopt;
    }
    const auto largest = std::ranges::max_element(row);
    const bool is_sure = kTakesFirst || std::ranges::count(row, *largest) == 1;
    return is_sure ? Whole(largest - row.begin()) : std::nullopt;
  });
}

// `term(offset)` gives an element of the input as a Sum, which the output holds as a Number.
template <typename Sum, typename Number, typename Term>
Tensors RunningSums(const Evaluation& op, int axis, Term term) {
  const Shape& shape = op.shapes[0];
  const int64_t stride = StridesOf(shape)[axis];
  const bool is_exclusive = op.node().BoolAttr("exclusive") == true;
  const bool is_reversed = op.node().BoolAttr("reverse") == true;
  std::vector<Sum> sums(op.inputs[0].size());
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    const int64_t at = is_reversed ? std::ssize(sums) - 1 - i : i;
    const int64_t before = is_reversed ? at + stride : at - stride;
    const bool is_first = i / stride % shape[axis] == 0;
    if (!is_first) sums[at] = sums[before];
    if (!is_exclusive) sums[at] += term(at);
    if (is_exclusive && !is_first) sums[at] += term(before);
  }
  size_t position = 0;
  return op.Compute(shape, [&] { return std::optional<Number>(sums[position++]); });
}

// Each step rounds to the type, as in TensorFlow, whose kernels for 16 bits differ in that.
Tensors Accumulate(const Evaluation& op) {
  constexpr int64_t kMostElements = int64_t{1} << 16;
  const Tensor& input = op.inputs[0];
  const std::optional<int> axis = op.operands.Axis(1, input.rank());
  if (!axis || input.size() > kMostElements) return {};
  if (IsInteger(input.dtype()))
    return RunningSums<uint64_t, int64_t>(op, *axis, [&](int64_t at) { return input.IntAt(at); });
  if (input.dtype() == DType::kFloat) {
    const auto term = [&](int64_t at) { return static_cast<float>(OperandAt(input, at)); };
    return RunningSums<float, double>(op, *axis, term);
  }
  if (input.dtype() != DType::kDouble) return {};
  return RunningSums<double, double>(op, *axis, [&](int64_t at) { return OperandAt(input, at); });
}

// The shape rule has worked out the value already.
Tensors Measure(const Evaluation& op) {
  Tensors outputs;
  for (const ShapeFacts& facts : RecordOf(op.node().op()).shape(op.operands)) {
    if (!IsFullyKnown(facts.sizes)) return {};
    outputs.push_back(Tensor::OfInts(op.node().output_type(), *facts.shape, *facts.sizes));
  }
  return outputs;
}

// Of equal elements the first wins, and a NaN never does.
Tensors FindLargest(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const Ints counts = op.operands.ints(1).value_or(Ints());
  if (!IsFloating(input.dtype()) || input.rank() == 0 || counts.size() != 1) return {};
  const int64_t length = input.shape().back();
  const int64_t wanted = counts.front();
  if (wanted < 1 || wanted > length) return {};
  const auto rank_of = [&](int64_t at) {
    return std::pair(std::isnan(input.DoubleAt(at)) ? INFINITY : -input.DoubleAt(at), at);
  };
  Shape shape = input.shape();
  shape.back() = wanted;
  Ints row(length);
  int64_t position = 0;
  const auto next = [&] {
    const int64_t place = position++;
    if (place % wanted != 0) return row[place % wanted];
    std::iota(row.begin(), row.end(), place / wanted * length);
    std::ranges::partial_sort(row, row.begin() + wanted, {}, rank_of);
    return row.front();
  };
  const Tensors values = CopyRuns(op, input, shape, 1, next);
  position = 0;
  const DType dtype = op.node().output_type(1);
  if (values.empty() || !IsInteger(dtype)) return {};
  const Tensors indices = op.Make(dtype, shape, [&](char* out, int64_t count) {
    Ints columns(count);
    for (int64_t& column : columns) column = next() % length;
    Evaluation::Encode(dtype, columns, out);
    return true;
  });
  return indices.empty() ? Tensors() : Tensors{values[0], indices[0]};
}

}  // namespace evaluate

namespace axes {

std::optional<AxisMap> Reduced(const Operands& in) {
  const std::vector<bool> reduced = *ReducedAxes(in);
  const bool keep_dims = in.node.BoolAttr("keep_dims") == true;
  AxisMap axes;
  for (int axis = 0; axis < std::ssize(reduced); ++axis) {
    if (!reduced[axis] || keep_dims) axes.push_back(reduced[axis] ? kMixedAxis : axis);
  }
  return axes;
}

}  // namespace axes

OpRecord Reduction(Op op, Arithmetic arithmetic, Crossing crossing = {}) {
  const OpRecord record = {
      {op},       kMayAlias, OneShape<shape::Reduce>, evaluate::ReduceUnlessStepsRound,
      arithmetic, crossing};
  return WithAxes({AxisForm::kReducedAxes}, RunBy(evaluate::Reduce, record));
}

}  // namespace

std::vector<OpRecord> ReductionOps() {
  using enum Op;
  return {
      Reduction(kSum, Wrapping(std::plus<>())),
      Reduction(kMean, Wrapping(std::plus<>()),
                {Crossing::kAxisMap, Crossing::kAnything, axes::Reduced}),
      Reduction(kMax, kMaximumOf, {Crossing::kAxisMap, Crossing::kShift, axes::Reduced}),
      Reduction(kMin, kMinimumOf),
      Reduction(kAll, Exact(std::logical_and<>())),
      Reduction(kAny, Exact(std::logical_or<>())),
      RunBy(evaluate::Reduce, {{kProd},
                               kMayAlias,
                               shape::ReduceProduct,
                               evaluate::ReduceUnlessStepsRound,
                               Wrapping(std::multiplies<>())}),
      WithAxes(
          {AxisForm::kReducedAxes},
          RunBy(evaluate::FindExtreme<true>,
                {{kArgMax, kArgMin}, 0, OneShape<shape::Reduce>, evaluate::FindExtreme<false>})),
      {.ops = {kTopKV2}, .run = evaluate::FindLargest},
      WithAxes({AxisForm::kNamedAxes}, {{kCumsum}, 0, SameShape, evaluate::Accumulate}),
      RunBy(run::Softmax, {{kLogSoftmax, kSoftmax}, kAlongLastAxis, SameShape}),
      {{kShape}, kMeasuresShape, shape::ShapeOfEach, evaluate::Measure},
      RunBy(evaluate::Measure, {{kShapeN}, kMeasuresShape, shape::ShapeOfEach}),
      {{kSize}, kMeasuresShape, shape::Size, evaluate::Measure},
      {{kRank}, kMeasuresShape, shape::Rank, evaluate::Measure},
  };
}

}  // namespace graphfold
