#pragma once

#include "absl/status/statusor.h"
#include "graphfold/cli/output.pb.h"
#include "passes/pipeline/named_model.h"

namespace graphfold {

// What changed from `first` to `second`. The graphs need not be valid. The order of nodes and of
// control inputs, how a tensor is encoded, and debug information make no difference.
absl::StatusOr<cli::Comparison> Diff(const NamedModel& first, const NamedModel& second);

}  // namespace graphfold
