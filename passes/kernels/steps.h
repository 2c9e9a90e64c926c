#pragma once

#include <cstdint>
#include <limits>

// Kernels for values that are to become whole numbers of a step.
namespace graphfold {

// From `low` to `high`; empty at first.
struct Interval {
  float low = std::numeric_limits<float>::infinity();
  float high = -std::numeric_limits<float>::infinity();
};

// The smallest interval that holds `interval` and the values. A NaN makes it endless.
Interval Widened(Interval interval, const float* values, int64_t count);

// The values `origin + step * n` for each whole n in `steps`.
struct Grid {
  float origin = 0;
  float step = 1;
  Interval steps;
};

// Writes the nearest point of the grid for each value. A tie goes to an even n.
void SnapToGrid(const Grid& grid, const float* values, int64_t count, float* out);

}  // namespace graphfold
