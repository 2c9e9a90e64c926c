#pragma once

#include <cstdint>
#include <limits>

#include "passes/ir/tensor.h"

namespace graphfold {

// How far the values of one output lie from the expected ones, over any number of samples.
struct Discrepancy {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  // Takes in one sample.
  void Add(const Tensor& expected, const Tensor& actual);
  // For values that cannot be compared at all. The error becomes infinite.
  void AddMismatch();

  // Signal over noise in decibels; infinite if there is no noise.
  double SqnrDb() const;

  bool is_floating = false;
  // NaNs and infinities must agree, and count in none of the figures.
  int64_t finite_elements = 0;
  int64_t other_elements = 0;
  int64_t differing_elements = 0;
  double largest_error = 0;
  double largest_value = 0;
  // Sums of squares.
  double signal = 0;
  double noise = 0;
  double worst_sample_db = kInfinity;
};

}  // namespace graphfold
