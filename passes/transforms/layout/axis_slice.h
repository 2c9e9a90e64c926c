#pragma once

#include <optional>

#include "passes/rewrite/pass_context.h"

namespace graphfold {

// A slice that takes one index, or a range, of one axis, and all of the others.
struct AxisSlice {
  // The view of a StridedSlice, or of a GatherV2 of one index, whose input has this rank.
  static std::optional<AxisSlice> Of(const Node& node, int rank, Constants& constants);

  // The same slice of axis `of_axis` of `value`. Its bounds are added as Consts for `reader`,
  // beside `sibling`.
  Operation AsOperation(Value value, int of_axis, const Node& reader, Value sibling,
                        PassContext& context) const;

  int axis = 0;
  // These count from the end if they are negative.
  int64_t begin = 0;
  // Nothing for a range that goes to the end, and for one index.
  std::optional<int64_t> end;
  bool drops_axis = false;
};

// Shape(value), with sizes of type `dtype`.
Operation Measure(Value value, DType dtype);

}  // namespace graphfold
