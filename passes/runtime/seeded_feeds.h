#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "passes/runtime/interpreter.h"
#include "passes/runtime/model_inputs.h"

namespace graphfold {

// Two samples of random values, the same on every machine. The first has a batch of 1 and floats in
// [0, 1), and the second a batch of 2 and floats in [-1, 1). Other open sizes are 64.
absl::StatusOr<std::vector<Feeds>> SeededFeeds(absl::Span<const ModelInput> inputs,
                                               const Resources& resources);

}  // namespace graphfold
