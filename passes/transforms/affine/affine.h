#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "passes/ir/tensor.h"

namespace graphfold {

// y = scale * x + shift, with one pair for each index of one axis of x, or one
// pair for all of x.
struct Affine {
  int64_t size() const { return std::ssize(scale); }
  bool uniform() const { return scale.size() == 1; }
  bool scales() const;
  bool shifts() const;
  bool finite() const;

  // This and then `next`; nothing if the two run along different axes.
  std::optional<Affine> Then(const Affine& next) const;
  // The same with `channels` pairs; size() must be 1 or that.
  Affine Spread(int64_t channels) const;
  // `values`, one per pair, as a constant that broadcasts as this does.
  Tensor AsTensor(DType dtype, const std::vector<double>& values) const;

  // Of one length.
  std::vector<double> scale = {1};
  std::vector<double> shift = {0};
  // Counts from the end. It means nothing if there is one pair.
  int axis = -1;
  // Of the constants that it came from. An x of lower rank would be broadcast up to it.
  int rank = 0;
};

// Whether x * scale + shift could lose most digits of `dtype`, where the
// original subtracted a mean first and so kept them.
bool RisksCancellation(const Affine& affine, DType dtype);

// Adding a large number rounds away the low digits of x, which subtracting it does not bring
// back: (x + 12582912) - 12582912 is how a float is rounded to an integer.
//
// Whether a shift is so large that this is likely to be its purpose.
bool RoundsItsInput(const Affine& affine, DType dtype);
// Whether it is large enough for the rounding to show, if it is taken away again.
bool HasLargeShift(const Affine& affine, DType dtype);
// Whether `next` takes away such a shift of `first`. The two must compose.
bool CancelsLargeShift(const Affine& first, const Affine& next, DType dtype);

}  // namespace graphfold
