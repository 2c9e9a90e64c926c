#pragma once

#include <cstddef>
#include <cstdint>

namespace graphfold {

enum class FloatFormat { kHalf, kBfloat16, kFloat, kDouble };

constexpr size_t SizeOf(FloatFormat format) {
  return format == FloatFormat::kDouble ? 8 : format == FloatFormat::kFloat ? 4 : 2;
}

// The value of a 16-bit float, exactly.
float WidenHalf(uint16_t bits);
float WidenBfloat16(uint16_t bits);

// The nearest 16-bit float, ties to even, in one rounding. Any NaN becomes the
// positive quiet one.
uint16_t RoundToHalf(double value);
uint16_t RoundToBfloat16(double value);

double LargestFinite(FloatFormat format);
double SmallestNormal(FloatFormat format);
// The distance from 1 to the next value.
double Epsilon(FloatFormat format);

}  // namespace graphfold
