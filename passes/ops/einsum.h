#pragma once

#include <optional>

#include "passes/ir/node.h"

namespace graphfold {

// An Einsum that multiplies the last axis of its first input by a matrix, as
// "abc,cd->abd" and "...c,dc->...d" do.
struct DenseEinsum {
  // Nothing for any other equation.
  static std::optional<DenseEinsum> Of(const Node& einsum);

  // Of its first input and its output; nothing if the equation has an ellipsis.
  std::optional<int> rank;
  // Whether the matrix is [out, in].
  bool weights_transposed = false;
};

}  // namespace graphfold
