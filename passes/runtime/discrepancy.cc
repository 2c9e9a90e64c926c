#include "passes/runtime/discrepancy.h"

#include <algorithm>
#include <cmath>

namespace graphfold {
namespace {

double Decibels(double signal, double noise) {
  if (noise == 0) return Discrepancy::kInfinity;
  if (std::isinf(noise)) return -Discrepancy::kInfinity;
  return static_cast<double>(10 * log10l(signal / noise));
}

double NumberAt(const Tensor& tensor, int64_t index) {
  if (IsFloating(tensor.dtype())) return tensor.DoubleAt(index);
  const bool is_plain = IsInteger(tensor.dtype()) || tensor.dtype() == DType::kBool;
  return is_plain ? static_cast<double>(tensor.IntAt(index)) : 0;
}

bool HaveSameBits(const Tensor& a, const Tensor& b, int64_t index) {
  const size_t width = SizeOf(a.dtype());
  return a.bytes().view().substr(index * width, width) ==
         b.bytes().view().substr(index * width, width);
}

}  // namespace

void Discrepancy::Add(const Tensor& expected, const Tensor& actual) {
  is_floating = IsFloating(expected.dtype());
  if (expected.dtype() != actual.dtype() || expected.shape() != actual.shape())
    return AddMismatch();
  double sample_signal = 0;
  double sample_noise = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double want = NumberAt(expected, i);
    const double got = NumberAt(actual, i);
    if (!std::isfinite(want) || !std::isfinite(got)) {
      if (want != got && !(std::isnan(want) && std::isnan(got))) return AddMismatch();
      ++other_elements;
      continue;
    }
    double error = std::fabs(want - got);
    // A double does not tell all large integers apart.
    if (!is_floating && !HaveSameBits(expected, actual, i)) error = std::max(error, 1.0);
    ++finite_elements;
    if (error > 0) ++differing_elements;
    largest_error = std::max(largest_error, error);
    largest_value = std::max(largest_value, std::fabs(want));
    sample_signal += want * want;
    sample_noise += error * error;
  }
  signal += sample_signal;
  noise += sample_noise;
  worst_sample_db = std::min(worst_sample_db, Decibels(sample_signal, sample_noise));
}

void Discrepancy::AddMismatch() {
  largest_error = kInfinity;
  noise = kInfinity;
  worst_sample_db = -kInfinity;
}

double Discrepancy::SqnrDb() const { return Decibels(signal, noise); }

}  // namespace graphfold
