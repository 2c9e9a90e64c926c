#pragma once

#include <utility>
#include <vector>

#include "passes/transforms/quantize/int8_layer.h"
#include "passes/transforms/quantize/statistics.h"

namespace graphfold {

// The instructions that multiply bytes where the result is to run.
enum class Int8Cpu { kVnni, kAvx2 };

// The layers of a graph that could be int8, with their formats and rounded weights.
struct Int8Candidates {
  // A layer that the samples do not reach, with the weights of one that they do. The methods of a
  // SavedModel may each have their own.
  struct Copy {
    Int8Layer layer;
    size_t original;
  };

  // Each comes after those that it reads.
  std::vector<Int8Layer> layers;
  std::vector<Copy> copies;
  // The layers that cannot be, and why.
  std::vector<std::pair<const Node*, Refusal>> refusals;
};

absl::StatusOr<Int8Candidates> FindInt8Candidates(const Statistics& statistics, Int8Cpu cpu,
                                                  PassContext& context);

}  // namespace graphfold
