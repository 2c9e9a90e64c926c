#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graphfold/v1/model.pb.h"
#include "passes/base/resources.h"
#include "passes/ir/model.h"
#include "passes/transforms/freeze/saver.h"

namespace graphfold {

// The variables and tables that a finished model still needs, with their saved values. `notes`
// says why each variable is left. Only a SavedModel can hold such values, so for other formats
// this is InvalidArgument, naming the first.
absl::StatusOr<std::vector<SavedResource>> UnfrozenState(v1::ModelFormat format, const Model& model,
                                                         const Resources& resources,
                                                         std::vector<std::string>& notes);

}  // namespace graphfold
