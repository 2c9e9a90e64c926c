#include <cmath>
#include <functional>
#include <limits>

#include "passes/analysis/evaluation.h"

// Ops that compute. Floats are computed in double and rounded once to their type.
// As in TensorFlow's CPU kernels, a denormal counts as zero, going in and coming out.
// The library's long double functions are used because its double ones differ
// between CPUs with and without fused multiply-add.
namespace graphfold {
namespace {

using Outputs = Evaluation::Outputs;
using Real = std::optional<double>;
using Whole = std::optional<int64_t>;

// Past this many multiplications, a matrix product is left to the runtime.
constexpr int64_t kMostProducts = int64_t{1} << 24;
constexpr int64_t kLargestExactInDouble = int64_t{1} << 53;

double OperandAt(const Tensor& tensor, int64_t index) {
  return FlushDenormal(tensor.dtype(), tensor.DoubleAt(index));
}

// An op on one or two numbers; a unary one ignores `b`. Null where the op has no such type.
struct Arithmetic {
  double (*real)(double a, double b) = nullptr;
  // Nothing where TensorFlow fails, or leaves the result undefined.
  Whole (*whole)(int64_t a, int64_t b) = nullptr;
};

// Integers wrap, which only unsigned ones may do in C++.
template <typename Function>
constexpr Arithmetic Wrapping(Function) {
  return {
      [](double a, double b) -> double { return Function()(a, b); },
      [](int64_t a, int64_t b) -> Whole {
        return static_cast<int64_t>(Function()(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
      }};
}

template <typename Function>
constexpr Arithmetic Exact(Function) {
  return {[](double a, double b) -> double { return Function()(a, b); },
          [](int64_t a, int64_t b) -> Whole { return Function()(a, b); }};
}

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

#define GF_REAL(expression)                                                                     \
  {                                                                                             \
    []([[maybe_unused]] double a, [[maybe_unused]] double b) -> double { return (expression); } \
  }
#define GF_ANY(expression) \
  []([[maybe_unused]] auto a, [[maybe_unused]] auto b) { return (expression); }

Arithmetic ArithmeticOf(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case kAdd: case kAddV2: case kSum: case kMean: case kBiasAdd: return Wrapping(std::plus<>());
    case kSub: return Wrapping(std::minus<>());
    case kMul: case kProd: return Wrapping(std::multiplies<>());
    case kNeg: return Wrapping(GF_ANY(-a));
    case kSquare: return Wrapping(GF_ANY(a * a));
    case kSquaredDifference: return Wrapping(GF_ANY((a - b) * (a - b)));
    case kDiv: case kRealDiv: return {[](double a, double b) { return a / b; }, Quotient};
    case kTruncateDiv: return {nullptr, Quotient};
    case kMod: case kTruncateMod: return {nullptr, Remainder};
    case kFloorDiv: return {nullptr, FloorQuotient};
    case kFloorMod: return {nullptr, FloorRemainder};
    case kMaximum: case kMax: return Exact(GF_ANY(a > b || std::isnan(a) ? a : b));
    case kMinimum: case kMin: return Exact(GF_ANY(a < b || std::isnan(a) ? a : b));
    case kRelu: return Exact(GF_ANY(a < 0 ? 0 : a));
    case kRelu6: return Exact(GF_ANY(a < 0 ? 0 : a > 6 ? 6 : a));
    case kSign: return Exact(GF_ANY(a < 0 ? -1 : a > 0 ? 1 : a));
    case kAbs: return {[](double a, double) { return std::fabs(a); },
                       [](int64_t a, int64_t) { return a < 0 ? Quotient(a, -1) : a; }};
    case kZerosLike: return Exact(GF_ANY(0));
    case kOnesLike: return Exact(GF_ANY(1));
    case kEqual: return Exact(std::equal_to<>());
    case kNotEqual: return Exact(std::not_equal_to<>());
    case kLess: return Exact(std::less<>());
    case kLessEqual: return Exact(std::less_equal<>());
    case kGreater: return Exact(std::greater<>());
    case kGreaterEqual: return Exact(std::greater_equal<>());
    case kLogicalAnd: case kAll: return Exact(std::logical_and<>());
    case kLogicalOr: case kAny: return Exact(std::logical_or<>());
    case kLogicalNot: return Exact(GF_ANY(a == 0));
    case kIsFinite: return GF_REAL(std::isfinite(a));
    case kIsInf: return GF_REAL(std::isinf(a));
    case kIsNan: return GF_REAL(std::isnan(a));
    case kDivNoNan: return GF_REAL(b == 0 ? 0 : a / b);
    case kInv: case kReciprocal: return GF_REAL(1 / a);
    case kSqrt: return GF_REAL(std::sqrt(a));
    case kRsqrt: return GF_REAL(1 / std::sqrt(a));
    case kFloor: return GF_REAL(std::floor(a));
    case kCeil: return GF_REAL(std::ceil(a));
    case kRound: case kRint: return GF_REAL(std::nearbyint(a));
    case kPow: return GF_REAL(powl(a, b));
    case kExp: return GF_REAL(expl(a));
    case kExpm1: return GF_REAL(expm1l(a));
    case kLog: return GF_REAL(logl(a));
    case kLog1p: return GF_REAL(log1pl(a));
    case kSin: return GF_REAL(sinl(a));
    case kCos: return GF_REAL(cosl(a));
    case kTanh: return GF_REAL(tanhl(a));
    case kErf: return GF_REAL(erfl(a));
    case kSigmoid: return GF_REAL(1 / (1 + expl(-a)));
    case kSoftplus: return GF_REAL(std::fmax(a, 0) + log1pl(expl(-std::fabs(a))));
    default: return {};
  }
  // clang-format on
}

#undef GF_ANY
#undef GF_REAL

Outputs Elementwise(const Evaluation& op) {
  const Arithmetic arithmetic = ArithmeticOf(op.node().op());
  const Shape& shape = op.shapes[0];
  const Tensor& a = op.inputs.front();
  const Tensor& b = op.inputs.back();
  if (HasChannelsFirst(op.node()) || BroadcastSymbolically(a.shape(), b.shape()) != shape)
    return {};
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

Outputs Reduce(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  if (input.size() == 0) return {};
  const std::vector<bool> reduced = *ReducedAxes(op.operands);
  // Walks the input with the reduced axes innermost.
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
  Cursor cursor(counts, strides);
  const Arithmetic arithmetic = ArithmeticOf(op.node().op());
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

// Nothing if `value`, cut to an integer, does not fit `dtype`.
Whole Truncated(double value, DType dtype) {
  const bool is_unsigned =
      dtype == DType::kUint8 || dtype == DType::kUint16 || dtype == DType::kUint32;
  const double limit = std::ldexp(1, static_cast<int>(8 * SizeOf(dtype)) - (is_unsigned ? 0 : 1));
  const double whole = std::trunc(value);
  return whole >= (is_unsigned ? 0 : -limit) && whole < limit ? Whole(whole) : std::nullopt;
}

Outputs Cast(const Evaluation& op) {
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

// Versions of TensorFlow round a fractional step differently, even into another
// length, so a range of floats folds only where every version is exact.
Outputs Range(const Evaluation& op) {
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

Outputs MultiplyMatrices(const Evaluation& op) {
  const Tensor& a = op.inputs[0];
  const Tensor& b = op.inputs[1];
  const Shape& shape = op.shapes[0];
  const bool flip_a = op.node().BoolAttr("transpose_a") == true;
  const bool flip_b = op.node().BoolAttr("transpose_b") == true;
  const int64_t terms = a.shape()[flip_a ? 0 : 1];
  const int64_t products = MultiplySizes(a.size(), shape[1]);
  if (terms != b.shape()[flip_b ? 1 : 0] || products <= 0 || products > kMostProducts) return {};
  const Shape counts = {shape[0], shape[1], terms};
  Cursor in_a(counts, flip_a ? Shape{1, 0, shape[0]} : Shape{terms, 0, 1});
  Cursor in_b(counts, flip_b ? Shape{0, terms, 1} : Shape{0, 1, shape[1]});
  return op.Compute(shape, [&] {
    double total = 0;
    for (int64_t i = 0; i < terms; ++i)
      total += OperandAt(a, in_a.Next()) * OperandAt(b, in_b.Next());
    return Real(total);
  });
}

}  // namespace

Evaluator MathEvaluatorOf(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case kAll: case kAny: case kMax: case kMean: case kMin: case kProd: case kSum: return Reduce;
    case kCast: return Cast;
    case kRange: return Range;
    case kMatMul: return MultiplyMatrices;
    default: break;
  }
  // clang-format on
  const Arithmetic arithmetic = ArithmeticOf(op);
  return arithmetic.real != nullptr || arithmetic.whole != nullptr ? Elementwise : nullptr;
}

}  // namespace graphfold
