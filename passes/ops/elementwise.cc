// Ops that work element by element. The library's long double functions are used, because its
// double ones differ between CPUs with and without fused multiply-add.

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "passes/ops/arithmetic.h"
#include "passes/ops/families.h"
#include "passes/ops/floats.h"

namespace graphfold {
namespace {

constexpr int64_t kLargestExactInDouble = int64_t{1} << 53;

bool Divides(int64_t a, int64_t b) { return b != 0 && (b != -1 || a > INT32_MIN); }

Whole Quotient(int64_t a, int64_t b) { return Divides(a, b) ? Whole(a / b) : std::nullopt; }

Whole Remainder(int64_t a, int64_t b) { return Divides(a, b) ? Whole(a % b) : std::nullopt; }

bool RoundsUp(int64_t a, int64_t b) { return a % b != 0 && (a < 0) != (b < 0); }

Whole FloorQuotient(int64_t a, int64_t b) {
  return Divides(a, b) ? Whole(a / b - (RoundsUp(a, b) ? 1 : 0)) : std::nullopt;
}

Whole FloorRemainder(int64_t a, int64_t b) {
  return Divides(a, b) ? Whole(a % b + (RoundsUp(a, b) ? b : 0)) : std::nullopt;
}

namespace shape {

OutputFacts Cast(const Operands& in) {
  return {{in.shape(0), SizesAs(in.node.output_type(), in.sizes(0))}};
}

PartialShape Broadcast(const Operands& in) {
  PartialShape shape = Shape();
  for (const ShapeFacts& input : in.inputs) shape = BroadcastAssumingValid(shape, input.shape);
  return shape;
}

// Python's `==` answers with a scalar when the shapes do not fit, so they must be sure to.
PartialShape Equality(const Operands& in) {
  if (in.node.BoolAttr("incompatible_shape_error") == true) return Broadcast(in);
  return BroadcastSymbolically(in.shape(0), in.shape(1));
}

template <int64_t (*kCombine)(int64_t, int64_t)>
OutputFacts SizeArithmetic(const Operands& in) {
  ShapeFacts result{Broadcast(in)};
  const std::optional<Shape>& a = in.sizes(0);
  const std::optional<Shape>& b = in.sizes(1);
  if (a && b && !a->empty() && !b->empty() && result.shape) {
    Shape sizes;
    for (size_t i = 0; i < std::max(a->size(), b->size()); ++i) {
      sizes.push_back(kCombine((*a)[i % a->size()], (*b)[i % b->size()]));
    }
    result.sizes = SizesAs(in.node.output_type(), std::move(sizes));
  }
  return {result};
}

int64_t SubtractSizes(int64_t a, int64_t b) {
  return b == 0 ? a : b > 0 && a >= b ? a - b : kUnknownSize;
}

int64_t FloorDivideSizes(int64_t a, int64_t b) {
  return b == 1 ? a : a >= 0 && b > 0 ? a / b : kUnknownSize;
}

PartialShape Select(const Operands& in) { return in.shape(1) ? in.shape(1) : in.shape(2); }

}  // namespace shape

namespace evaluate {

// A row spans the last axes, for as long as each operand keeps to either moving or repeating.
Tensors FloatRows(const Evaluation& op, const Tensor& first, const Tensor& second) {
  const std::optional<Tensor> a = AlignedFloats(first, op.resources.budget);
  const std::optional<Tensor> b = AlignedFloats(second, op.resources.budget);
  if (!a || !b) return {};
  Shape rows = op.shapes[0];
  Shape a_strides = BroadcastStrides(a->shape(), rows.size());
  Shape b_strides = BroadcastStrides(b->shape(), rows.size());
  int64_t length = 1;
  std::pair<bool, bool> moves;
  for (; !rows.empty(); rows.pop_back(), a_strides.pop_back(), b_strides.pop_back()) {
    const std::pair<bool, bool> moves_here = {a_strides.back() != 0, b_strides.back() != 0};
    if (length == 1) moves = moves_here;
    if (rows.back() != 1 && moves != moves_here) break;
    length *= rows.back();
  }
  Cursor in_a(rows, a_strides);
  Cursor in_b(rows, b_strides);
  const auto apply = RecordOf(op.node().op()).arithmetic.floats;
  return MakeFloats(op, op.shapes[0], [&](float* out) {
    for (int64_t row = *ElementCount(rows); row > 0; --row, out += length) {
      apply(FloatsIn(*a) + in_a.Next(), moves.first ? 1 : 0, FloatsIn(*b) + in_b.Next(),
            moves.second ? 1 : 0, length, out);
    }
  });
}

Tensors Elementwise(const Evaluation& op) {
  const Arithmetic arithmetic = RecordOf(op.node().op()).arithmetic;
  const Shape& shape = op.shapes[0];
  const Tensor& a = op.inputs.front();
  Tensor b = op.inputs.back();
  if (HasChannelsFirst(op.node()) && a.rank() > 2) {
    Shape along_channels(a.rank() - 1, 1);
    along_channels[0] = b.size();
    b = *Tensor::View(b.dtype(), along_channels, b.bytes());
  }
  if (BroadcastSymbolically(a.shape(), b.shape()) != shape) return {};
  if (op.node().output_type() == DType::kFloat && arithmetic.floats != nullptr)
    return FloatRows(op, a, b);
  Cursor in_a = Cursor::Broadcasting(a.shape(), shape);
  Cursor in_b = Cursor::Broadcasting(b.shape(), shape);
  if (Evaluation::HoldsInts(a.dtype()) && arithmetic.whole != nullptr) {
    return op.Compute(shape,
                      [&] { return arithmetic.whole(a.IntAt(in_a.Next()), b.IntAt(in_b.Next())); });
  }
  if (!IsFloating(a.dtype()) || arithmetic.real == nullptr) return {};
  const auto next = [&] {
    return arithmetic.real(OperandAt(a, in_a.Next()), OperandAt(b, in_b.Next()));
  };
  if (op.node().output_type() == DType::kBool)
    return op.Compute(shape, [&] { return Whole(next() != 0); });
  return op.Compute(shape, [&] { return Real(next()); });
}

// The slope is an attribute, which Arithmetic does not see.
Tensors LeakyRelu(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  if (input.dtype() != DType::kFloat) return {};
  const float slope = op.node().FloatAttr("alpha").value_or(0);
  return MakeFloats(op, input.shape(), [&](float* out) {
    for (int64_t i = 0; i < input.size(); ++i)
      out[i] = std::max(input.Get<float>(i), 0.0F) + std::min(input.Get<float>(i), 0.0F) * slope;
  });
}

Tensors Clip(const Evaluation& op) {
  const Shape& shape = op.shapes[0];
  const auto fits = [&](const Tensor& bound) {
    return bound.rank() == 0 || bound.shape() == shape;
  };
  if (op.inputs[0].dtype() != DType::kFloat || !std::ranges::all_of(op.inputs, fits)) return {};
  return MakeFloats(op, shape, [&](float* out) {
    for (int64_t i = 0; i < op.inputs[0].size(); ++i) {
      const auto at = [&](int slot) {
        return op.inputs[slot].Get<float>(i % op.inputs[slot].size());
      };
      out[i] = std::max(std::min(at(0), at(2)), at(1));
    }
  });
}

// Nothing if `value`, cut to an integer, does not fit `dtype`.
Whole Truncated(double value, DType dtype) {
  const bool is_unsigned =
      dtype == DType::kUint8 || dtype == DType::kUint16 || dtype == DType::kUint32;
  const double limit = std::ldexp(1, static_cast<int>(8 * SizeOf(dtype)) - (is_unsigned ? 0 : 1));
  const double whole = std::trunc(value);
  return whole >= (is_unsigned ? 0 : -limit) && whole < limit ? Whole(whole) : std::nullopt;
}

Tensors Cast(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const Shape& shape = input.shape();
  const DType to = op.node().output_type();
  if (to == input.dtype()) return {input};
  if (op.node().BoolAttr("Truncate") != false) return {};
  int64_t i = 0;
  if (IsFloating(input.dtype())) {
    if (IsFloating(to)) return op.Compute(shape, [&] { return Real(OperandAt(input, i++)); });
    return op.Compute(shape, [&] {
      const double value = OperandAt(input, i++);
      return to == DType::kBool ? Whole(value != 0) : Truncated(value, to);
    });
  }
  if (!Evaluation::HoldsInts(input.dtype())) return {};
  if (!IsFloating(to)) {
    return op.Compute(shape, [&] {
      return Whole(to == DType::kBool ? input.IntAt(i++) != 0 : input.IntAt(i++));
    });
  }
  return op.Compute(shape, [&] {
    const int64_t value = input.IntAt(i++);
    return value >= -kLargestExactInDouble && value <= kLargestExactInDouble ? Real(value)
                                                                             : std::nullopt;
  });
}

// Two terms round once, as in TensorFlow; more differ from its order of summing by a rounding.
Tensors AddAll(const Evaluation& op) {
  const Shape& shape = op.shapes[0];
  const auto fits = [&](const Tensor& term) { return term.shape() == shape; };
  if (!std::ranges::all_of(op.inputs, fits)) return {};
  int64_t position = 0;
  if (IsFloating(op.inputs[0].dtype())) {
    return op.Compute(shape, [&] {
      double sum = 0;
      for (const Tensor& term : op.inputs) sum += OperandAt(term, position);
      ++position;
      return Real(sum);
    });
  }
  return op.Compute(shape, [&] {
    uint64_t sum = 0;
    for (const Tensor& term : op.inputs) sum += term.IntAt(position);
    ++position;
    return Whole(sum);
  });
}

Tensors Select(const Evaluation& op) {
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
  return op.Collect(shape, [&] {
    const char* if_true = Element(op.inputs[1], then.Next());
    const char* if_false = Element(op.inputs[2], otherwise.Next());
    return op.inputs[0].IntAt(flags.Next()) != 0 ? if_true : if_false;
  });
}

}  // namespace evaluate

// An op without arithmetic has its shape inferred, but is never evaluated.
OpRecord Unary(std::vector<Op> ops, Arithmetic arithmetic = {}, uint32_t traits = 0,
               Crossing crossing = {}) {
  const bool computes = arithmetic.real != nullptr || arithmetic.whole != nullptr;
  return {std::move(ops), kElementwise | traits,
          SameShape,      computes ? evaluate::Elementwise : nullptr,
          arithmetic,     crossing};
}

OpRecord Binary(std::vector<Op> ops, Arithmetic arithmetic, uint32_t traits = 0,
                ShapeRule rule = OneShape<shape::Broadcast>, Crossing crossing = {}) {
  OpRecord record = Unary(std::move(ops), arithmetic, traits, crossing);
  record.shape = rule;
  return record;
}

Arithmetic WithWhole(Arithmetic arithmetic, decltype(Arithmetic::whole) whole) {
  arithmetic.whole = whole;
  return arithmetic;
}

}  // namespace

std::vector<OpRecord> ElementwiseOps() {
  using enum Op;
  constexpr Crossing kPositiveScales = {Crossing::kSameAxes, Crossing::kPositiveScale};
  // clang-format off
  return {
      Binary({kAdd, kAddV2}, RoundingOnce(std::plus<>()), kAdds | kAffine | kCommutative,
             shape::SizeArithmetic<AddSizes>, {Crossing::kSum}),
      Binary({kSub}, RoundingOnce(std::minus<>()), kAffine,
             shape::SizeArithmetic<shape::SubtractSizes>),
      Binary({kMul}, RoundingOnce(std::multiplies<>()), kAffine | kCommutative | kKeepsRoot,
             shape::SizeArithmetic<MultiplySizes>),
      Binary({kDiv, kRealDiv}, WithWhole(GF_REAL(a / b), Quotient),
             kDivides | kAffine | kKeepsRoot),
      Binary({kFloorDiv}, {nullptr, FloorQuotient}, 0,
             shape::SizeArithmetic<shape::FloorDivideSizes>),
      Binary({kTruncateDiv}, {nullptr, Quotient}),
      Binary({kMod, kTruncateMod}, {nullptr, Remainder}),
      Binary({kFloorMod}, {nullptr, FloorRemainder}),
      Binary({kDivNoNan}, GF_REAL(b == 0 ? 0 : a / b)),
      Binary({kMulNoNan}, {}),
      Binary({kPow}, GF_REAL(powl(a, b))),
      Binary({kSquaredDifference}, Wrapping(GF_ANY((a - b) * (a - b))), kCommutative),
      Binary({kMaximum}, kMaximumOf, kCommutative),
      Binary({kMinimum}, kMinimumOf, kCommutative),
      Binary({kEqual}, Exact(std::equal_to<>()), kCommutative, OneShape<shape::Equality>),
      Binary({kNotEqual}, Exact(std::not_equal_to<>()), kCommutative, OneShape<shape::Equality>),
      Binary({kLess}, Exact(std::less<>())),
      Binary({kLessEqual}, Exact(std::less_equal<>())),
      Binary({kGreater}, Exact(std::greater<>())),
      Binary({kGreaterEqual}, Exact(std::greater_equal<>())),
      Binary({kLogicalAnd}, Exact(std::logical_and<>()), kCommutative),
      Binary({kLogicalOr}, Exact(std::logical_or<>()), kCommutative),

      Unary({kNeg}, Wrapping(GF_ANY(-a)), kAffine | kMayBeIdle),
      Unary({kSquare}, Wrapping(GF_ANY(a * a))),
      Unary({kAbs}, WithWhole(GF_REAL(std::fabs(a)),
                              [](int64_t a, int64_t) { return a < 0 ? Quotient(a, -1) : a; })),
      Unary({kSign}, Exact(GF_ANY(a < 0 ? -1 : a > 0 ? 1 : a))),
      Unary({kRelu}, Exact(GF_ANY(a < 0 ? 0 : a)), 0, kPositiveScales),
      RunBy(evaluate::LeakyRelu, Unary({kLeakyRelu}, {}, 0, kPositiveScales)),
      Unary({kRelu6}, Exact(GF_ANY(a < 0 ? 0 : a > 6 ? 6 : a))),
      Unary({kZerosLike}, Exact(GF_ANY(0))),
      Unary({kOnesLike}, Exact(GF_ANY(1))),
      Unary({kLogicalNot}, Exact(GF_ANY(a == 0))),
      Unary({kIsFinite}, GF_REAL(std::isfinite(a))),
      Unary({kIsInf}, GF_REAL(std::isinf(a))),
      Unary({kIsNan}, GF_REAL(std::isnan(a))),
      Unary({kInv, kReciprocal}, GF_REAL(1 / a), kKeepsRoot),
      Unary({kSqrt}, GF_REAL(std::sqrt(a))),
      Unary({kRsqrt}, GF_REAL(1 / std::sqrt(a))),
      Unary({kFloor}, GF_REAL(std::floor(a))),
      Unary({kCeil}, GF_REAL(std::ceil(a))),
      Unary({kRound, kRint}, GF_REAL(std::nearbyint(a))),
      Unary({kExp}, GF_REAL(expl(a))),
      Unary({kExpm1}, GF_REAL(expm1l(a))),
      Unary({kLog}, GF_REAL(logl(a))),
      Unary({kLog1p}, GF_REAL(log1pl(a))),
      Unary({kSin}, GF_REAL(sinl(a))),
      Unary({kCos}, GF_REAL(cosl(a))),
      Unary({kTanh}, GF_REAL(tanhl(a))),
      Unary({kErf}, GF_REAL(erfl(a))),
      Unary({kSigmoid}, GF_REAL(1 / (1 + expl(-a)))),
      Unary({kSoftplus}, GF_REAL(std::fmax(a, 0) + log1pl(expl(-std::fabs(a))))),
      Unary({kSoftsign}, GF_REAL(a / (1 + std::fabs(a)))),
      Unary({kErfc}, GF_REAL(erfcl(a))),
      Unary({kElu}, GF_REAL(a < 0 ? expm1l(a) : a)),
      Unary({kSelu}, GF_REAL(1.0507009873554805 * (a < 0 ? 1.6732632423543772 * expm1l(a) : a))),
      RunBy(evaluate::Clip, Unary({kClipByValue})),

      {{kCast}, kElementwise | kMayAlias | kKeepsRoot | kMayBeIdle, shape::Cast, evaluate::Cast},
      {.ops = {kAddN}, .traits = kElementwise | kCommutative | kMayAlias, .shape = SameShape,
       .evaluate = evaluate::AddAll, .crossing = {Crossing::kSum}},
      {{kSelect}, kChooses | kMayAlias, OneShape<shape::Select>, evaluate::Select},
      {{kSelectV2}, kElementwise | kChooses | kMayAlias, OneShape<shape::Broadcast>,
       evaluate::Select},
      // The bias runs along the channels, which need not be the last axis.
      WithAxes({AxisForm::kDataFormat},
               {{kBiasAdd}, kAffine, SameShape, evaluate::Elementwise, RoundingOnce(std::plus<>())}),
      {{kBiasAddV1}, kAffine, SameShape},
      {{kBitcast}, kMayAlias},
  };
  // clang-format on
}

}  // namespace graphfold
