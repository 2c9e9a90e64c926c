#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "passes/base/memory_budget.h"
#include "passes/ir/node.h"

namespace graphfold {

// The values of a float Const, and the range that they span.
struct FloatWeights {
  // Nothing unless `node` is a float Const of `minimum_size` elements or more that
  // is not fed. Nothing also for a short list that stands for a large tensor, since
  // writing that out in any form would make the model grow.
  static absl::StatusOr<std::optional<FloatWeights>> Of(const Node& node, int64_t minimum_size,
                                                        const MemoryBudget& budget);

  Tensor tensor;
  float min = 0;
  float max = 0;
  // Whether every value is finite, and so is their range.
  bool finite = true;
};

}  // namespace graphfold
