#pragma once

#include <optional>

#include "passes/ops/shape_facts.h"

namespace graphfold {

// What Slice or StridedSlice takes from each axis of its input.
struct SlicePlan {
  static std::optional<SlicePlan> Of(const Operands& operands);

  // `starts` means nothing on an axis whose size is unknown.
  Shape starts;
  Shape steps;
  Shape counts;
  // `counts`, with axes dropped and added.
  Shape shape;
};

}  // namespace graphfold
