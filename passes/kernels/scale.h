#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "passes/kernels/float_formats.h"

namespace graphfold {

// The factors of a ChannelScaler, as its kernels read them.
struct ScaleFactors {
  // One per run of `run` elements, repeating.
  std::vector<double> values;
  size_t run = 1;
  // For half, floats a little nearer to zero than the values, and a little farther from it.
  std::vector<float> smaller;
  std::vector<float> larger;
  // For bfloat16, the values as floats: those at even indices, and those at odd ones.
  std::vector<float> nearest[2];
};

// Multiplies weights, seen as [outer, channels, inner], by one factor per channel.
// Each result is the product in double, rounded once to nearest even, so every CPU
// gives the same bits. Buffers need no alignment. Thread-safe.
class ChannelScaler {
 public:
  // `factors` must be finite and not empty, and `inner` positive.
  ChannelScaler(FloatFormat format, absl::Span<const double> factors, size_t inner);

  // Writes the products of elements [first, first + count) of `weights` to the
  // start of `out`.
  void Scale(const char* weights, size_t first, size_t count, char* out) const;

 private:
  FloatFormat format_;
  ScaleFactors factors_;
};

// The largest magnitude among the finite elements, or 0 if there is none.
double LargestFiniteMagnitude(FloatFormat format, const char* elements, size_t count);

// The instruction set that the kernels use on this CPU, such as "AVX2".
std::string SimdTarget();

}  // namespace graphfold
