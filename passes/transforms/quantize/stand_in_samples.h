#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "passes/kernels/steps.h"
#include "passes/runtime/interpreter.h"

namespace graphfold {

// How many of them quantize_int8 measures, and a verification of its result too.
inline constexpr int kStandIns = 8;

// Made-up samples within `range`, the same on every machine. An input of rank 4 gets pictures whose
// spectrum falls as that of photos does. InvalidArgument if an input is no float of known rank.
absl::StatusOr<std::vector<Feeds>> StandInSamples(const Model& model, Interval range, int count,
                                                  const Resources& resources);

}  // namespace graphfold
