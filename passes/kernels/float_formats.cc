#include "passes/kernels/float_formats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace graphfold {
namespace {

struct Layout {
  int fraction_bits;
  int exponent_bias;
};

constexpr Layout LayoutOf(FloatFormat format) {
  constexpr std::array<Layout, 4> kLayouts = {{{10, 15}, {7, 127}, {23, 127}, {52, 1023}}};
  return kLayouts[static_cast<size_t>(format)];
}

uint16_t RoundTo16Bits(double value, Layout layout) {
  const int infinity = (2 * layout.exponent_bias + 1) << layout.fraction_bits;
  if (std::isnan(value)) return infinity | 1 << (layout.fraction_bits - 1);
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const int exponent = std::max(std::ilogb(value), 1 - layout.exponent_bias);
  if (exponent > layout.exponent_bias) return sign | infinity;
  // The leading 1 of `steps`, and any carry out of it, add to the exponent field.
  const double steps = std::nearbyint(std::ldexp(std::abs(value), layout.fraction_bits - exponent));
  return sign | (((exponent + layout.exponent_bias - 1) << layout.fraction_bits) +
                 static_cast<int>(steps));
}

}  // namespace

float WidenHalf(uint16_t bits) {
  const uint32_t shifted = (bits & 0x7FFFU) << 13;
  const bool finite = (bits & 0x7C00) != 0x7C00;
  const float magnitude = finite ? std::bit_cast<float>(shifted) * 0x1p112F
                                 : std::bit_cast<float>(shifted | 0x7F800000);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

float WidenBfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t RoundToHalf(double value) { return RoundTo16Bits(value, LayoutOf(FloatFormat::kHalf)); }

uint16_t RoundToBfloat16(double value) {
  return RoundTo16Bits(value, LayoutOf(FloatFormat::kBfloat16));
}

double LargestFinite(FloatFormat format) {
  return std::ldexp(2 - Epsilon(format), LayoutOf(format).exponent_bias);
}

double SmallestNormal(FloatFormat format) {
  return std::ldexp(1.0, 1 - LayoutOf(format).exponent_bias);
}

double Epsilon(FloatFormat format) { return std::ldexp(1.0, -LayoutOf(format).fraction_bits); }

}  // namespace graphfold
