#include "tests/support/array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace graphfold::test {
namespace {

size_t Offset(const Dims& dims, const Dims& index) {
  Require(index.size() == dims.size(), "an operand has the wrong rank");
  size_t offset = 0;
  for (size_t i = 0; i < dims.size(); ++i) {
    Require(index[i] >= 0 && index[i] < dims[i], "an operand is too small");
    offset = offset * dims[i] + index[i];
  }
  return offset;
}

// To a binary format with `digits` significant bits and exponents up to `top`.
double RoundToFormat(double value, int digits, int top) {
  if (!std::isfinite(value) || value == 0) return value;
  const double step = std::ldexp(1.0, std::max(std::ilogb(value), 1 - top) - digits + 1);
  const double rounded = std::nearbyint(value / step) * step;
  return std::abs(rounded) >= std::ldexp(1.0, top + 1) ? std::copysign(INFINITY, value) : rounded;
}

double Round(Type type, double value) {
  if (type == kF64) return value;
  if (type == kF32) return static_cast<float>(value);
  if (type == kF16) return RoundToFormat(value, 11, 15);
  if (type == kBf16) return RoundToFormat(value, 8, 127);
  if (type == kBool) return value != 0 ? 1 : 0;
  return Width(type) == 0 ? value : FromBits(type, ToBits(type, value));
}

uint64_t HalfBits(double value) {
  if (std::isnan(value)) return 0x7E00;
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isinf(value)) return sign | 0x7C00;
  const int exponent = std::max(std::ilogb(value), -14);
  const auto steps = static_cast<uint64_t>(std::ldexp(std::abs(value), 10 - exponent));
  return sign | ((static_cast<uint64_t>(exponent + 14) << 10) + steps);
}

double HalfValue(uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  const double sign = (bits & 0x8000) != 0 ? -1 : 1;
  if (exponent == 31) return fraction == 0 ? sign * INFINITY : NAN;
  return sign *
         (exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25));
}

}  // namespace

double Array::At(const Dims& index) const { return values.at(Offset(dims, index)); }
double& Array::At(const Dims& index) { return values.at(Offset(dims, index)); }

void Require(bool condition, const std::string& message) { Require(condition, message.c_str()); }
void Require(bool condition, const char* message) {
  if (!condition) throw std::runtime_error(message);
}

bool IsFloat(Type type) { return type == kF16 || type == kBf16 || type == kF32 || type == kF64; }

int Width(Type type) {
  if (type == kF64 || type == kI64 || type == kU64) return 8;
  if (type == kF32 || type == kI32 || type == kU32) return 4;
  if (type == kF16 || type == kBf16 || type == kI16 || type == kU16) return 2;
  return type == kI8 || type == kU8 || type == kBool || type == kQuint8 ? 1 : 0;
}

int64_t Count(const Dims& dims) {
  int64_t count = 1;
  for (const int64_t size : dims) count *= size;
  return count;
}

Array Rounded(Array array) {
  for (double& value : array.values) value = Round(array.type, value);
  return array;
}

void ForEachIndex(const Dims& dims, const std::function<void(const Dims&)>& visit) {
  Dims index(dims.size());
  for (int64_t left = Count(dims); left > 0; --left) {
    visit(index);
    for (size_t axis = dims.size(); axis-- > 0 && ++index[axis] == dims[axis];) index[axis] = 0;
  }
}

Array Generate(Type type, const Dims& dims, const std::function<double(const Dims&)>& element) {
  for (const int64_t size : dims) Require(size >= 0, "a result has a negative size");
  Array array{type, dims};
  ForEachIndex(dims, [&](const Dims& index) { array.values.push_back(element(index)); });
  return Rounded(std::move(array));
}

uint64_t ToBits(Type type, double value) {
  if (type == kF64) return std::bit_cast<uint64_t>(value);
  if (type == kF32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == kBf16) return ToBits(kF32, value) >> 16;
  if (type == kF16) return HalfBits(value);
  if (!(value >= -0x1p63 && value < 0x1p64)) return 0;
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

double FromBits(Type type, uint64_t bits) {
  if (type == kF64) return std::bit_cast<double>(bits);
  if (type == kF32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == kBf16) return FromBits(kF32, bits << 16);
  if (type == kF16) return HalfValue(bits);
  const int unused = 64 - 8 * Width(type);
  if (type == kI8 || type == kI16 || type == kI32 || type == kI64) {
    return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
  }
  return static_cast<double>(bits << unused >> unused);
}

void TrackRounding(const std::vector<Array>& inputs, Array& result) {
  if (!IsFloat(result.type)) return;
  const auto take_in = [&result](const Array& array) {
    if (!IsFloat(array.type)) return;
    const int digits = array.type == kBf16  ? 7
                       : array.type == kF16 ? 10
                       : array.type == kF32 ? 23
                                            : 52;
    const double epsilon = std::ldexp(1, -digits);
    result.epsilon = std::max({result.epsilon, array.epsilon, epsilon});
    result.largest_rounding = std::max(result.largest_rounding, array.largest_rounding);
    for (const double value : array.values) {
      if (Width(array.type) == 2 && std::isfinite(value))
        result.largest_rounding = std::max(result.largest_rounding, std::abs(value) * epsilon / 2);
    }
  };
  std::ranges::for_each(inputs, take_in);
  take_in(result);
}

std::string Difference(const Array& expected, const Array& actual, double tolerance, double slack) {
  if (expected.dead != actual.dead) return actual.dead ? "is dead" : "should be dead";
  if (expected.type != actual.type) {
    return absl::StrFormat("has type %d, not %d", actual.type, expected.type);
  }
  if (expected.dims != actual.dims) {
    return absl::StrFormat("has shape [%s], not [%s]", absl::StrJoin(actual.dims, ","),
                           absl::StrJoin(expected.dims, ","));
  }
  double largest = 0;
  for (const double value : expected.values) {
    if (IsFloat(expected.type) && std::isfinite(value))
      largest = std::max(largest, std::abs(value));
  }
  for (size_t i = 0; i < expected.values.size(); ++i) {
    const double want = expected.values[i];
    const double got = actual.values.at(i);
    if (want == got || (std::isnan(want) && std::isnan(got))) continue;
    if (!(std::abs(want - got) <= std::max(tolerance * largest, slack))) {
      return absl::StrFormat("has %.9g at element %d, not %.9g", got, i, want);
    }
  }
  return "";
}

}  // namespace graphfold::test
