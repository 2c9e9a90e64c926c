#pragma once

#include <vector>

#include "passes/rewrite/pass_context.h"
#include "passes/transforms/quantize/statistics.h"

namespace graphfold {

// What the float model does on some samples.
struct Calibration {
  // Runs `samples`, of which only the first `observed` go into the statistics.
  static absl::StatusOr<Calibration> Of(absl::Span<const Feeds> samples, size_t observed,
                                        PassContext& context);

  Statistics statistics;
  // The model's float outputs, and in place of others, such as classes, the floats that they are
  // computed from.
  std::vector<Value> outputs;
  // Their values, for each sample.
  std::vector<std::vector<Tensor>> answers;
};

}  // namespace graphfold
