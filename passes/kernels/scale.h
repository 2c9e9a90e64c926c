#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "passes/kernels/float_formats.h"

namespace graphfold {

// Multiplies weights, seen as [outer, channels, inner], by one factor per channel.
// Each product is taken in double and rounded once, to nearest even, so every CPU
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
  // One per run of `run_` elements, repeating.
  std::vector<double> factors_;
  size_t run_;
};

// The largest magnitude among the finite elements, or 0 if there is none.
double LargestFiniteMagnitude(FloatFormat format, const char* elements, size_t count);

// The instruction set that the kernels use on this CPU, such as "AVX2".
std::string SimdTarget();

}  // namespace graphfold
