#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graphfold/v1/model.pb.h"
#include "passes/base/resources.h"
#include "passes/ir/model.h"

namespace graphfold {

// For a model about to be written without its checkpoint. A SavedModel gets the
// saved values of the variables and tables that it still needs, and `notes` says
// why each variable is left. Other formats cannot hold them, so for those this is
// InvalidArgument, naming the first.
absl::Status CarryUnfrozenState(v1::ModelFormat format, Model& model, const Resources& resources,
                                std::vector<std::string>& notes);

}  // namespace graphfold
