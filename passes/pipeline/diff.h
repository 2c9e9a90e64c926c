#pragma once

#include "absl/status/statusor.h"
#include "graphfold/v1/description.pb.h"
#include "passes/base/resources.h"
#include "passes/io/model_bytes.h"

namespace graphfold {

// What changed from `first` to `second`. The graphs need not be valid. The order of nodes and of
// control inputs, how a tensor is encoded, and debug information make no difference.
absl::StatusOr<v1::Comparison> Diff(const ModelBytes& first, const ModelBytes& second,
                                    const v1::DiffOptions& options,
                                    const Resources& resources = {});

}  // namespace graphfold
