#include "passes/transforms/affine/affine.h"

#include <algorithm>
#include <cmath>

#include "passes/ir/stored_tensor.h"

namespace graphfold {
namespace {

// A normalized value is near 1, so a shift of 2^n costs it n bits.
struct ShiftLimits {
  // These allow for centring 8-bit pixels in float.
  double harmless;
  double large;
  double rounding;
};

ShiftLimits ShiftLimitsOf(DType dtype) {
  if (dtype == DType::kDouble) return {0x1p20, 0x1p22, 0x1p40};
  return dtype == DType::kFloat ? ShiftLimits{0x1p8, 0x1p10, 0x1p16}
                                : ShiftLimits{0x1p2, 0x1p4, 0x1p9};
}

bool ShiftsBeyond(const Affine& affine, double limit) {
  return std::ranges::any_of(affine.shift,
                             [limit](double term) { return std::fabs(term) > limit; });
}

}  // namespace

bool Affine::scales() const {
  return std::ranges::any_of(scale, [](double factor) { return factor != 1; });
}

bool Affine::shifts() const {
  return std::ranges::any_of(shift, [](double term) { return term != 0; });
}

bool Affine::finite() const { return FitIn(DType::kDouble, scale) && FitIn(DType::kDouble, shift); }

std::optional<Affine> Affine::Then(const Affine& next) const {
  if (!uniform() && !next.uniform() && (axis != next.axis || size() != next.size())) {
    return std::nullopt;
  }
  Affine both = Spread(std::max(size(), next.size()));
  both.axis = uniform() ? next.axis : axis;
  both.rank = std::max(rank, next.rank);
  for (int64_t i = 0; i < both.size(); ++i) {
    const int64_t j = next.uniform() ? 0 : i;
    both.scale[i] *= next.scale[j];
    both.shift[i] = both.shift[i] * next.scale[j] + next.shift[j];
  }
  return both;
}

Affine Affine::Spread(int64_t channels) const {
  Affine spread = *this;
  spread.scale.resize(channels, scale[0]);
  spread.shift.resize(channels, shift[0]);
  return spread;
}

Tensor Affine::AsTensor(DType dtype, const std::vector<double>& values) const {
  Shape shape(std::max(rank, uniform() ? 0 : -axis), 1);
  if (!uniform()) shape.end()[axis] = size();
  return Tensor::OfDoubles(dtype, std::move(shape), values);
}

bool RisksCancellation(const Affine& affine, DType dtype) {
  return ShiftsBeyond(affine, ShiftLimitsOf(dtype).harmless);
}

bool RoundsItsInput(const Affine& affine, DType dtype) {
  return ShiftsBeyond(affine, ShiftLimitsOf(dtype).rounding);
}

bool HasLargeShift(const Affine& affine, DType dtype) {
  return ShiftsBeyond(affine, ShiftLimitsOf(dtype).large);
}

bool CancelsLargeShift(const Affine& first, const Affine& next, DType dtype) {
  const double large = ShiftLimitsOf(dtype).large;
  for (int64_t i = 0; i < std::max(first.size(), next.size()); ++i) {
    const double added = first.shift[first.uniform() ? 0 : i];
    const int64_t j = next.uniform() ? 0 : i;
    const double left = std::fabs(added * next.scale[j] + next.shift[j]);
    const double taken = std::fabs(next.shift[j]);
    if (std::max(std::fabs(added), taken) > large && left < taken / 2) return true;
  }
  return false;
}

}  // namespace graphfold
