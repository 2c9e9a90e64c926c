#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "passes/transforms/saved_objects/lifting.h"
#include "passes/transforms/saved_objects/weight_variables.h"

namespace graphfold {

// Gives `model` the object graph of `lifted`, whose shells have been rebuilt, and its counterpart
// in the checkpoint. Frozen variables leave it, and `weights` join it.
absl::Status StoreObjects(LiftedObjects lifted, const WeightVariables& weights, Model& model,
                          std::vector<std::string>& notes);

}  // namespace graphfold
