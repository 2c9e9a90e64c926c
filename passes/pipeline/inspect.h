#pragma once

#include "absl/status/statusor.h"
#include "graphfold/v1/description.pb.h"
#include "passes/base/resources.h"
#include "passes/io/model_bytes.h"

namespace graphfold {

// Describes the model, suggests a command that optimizes it, and tries that in memory.
absl::StatusOr<v1::Inspection> Inspect(const ModelBytes& bytes, const v1::InspectOptions& request,
                                       const Resources& resources = {});

}  // namespace graphfold
