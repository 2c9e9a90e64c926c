#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/transforms/freeze/saver.h"
#include "passes/transforms/saved_objects/weight_holders.h"

namespace graphfold {

struct WeightVariables {
  // New nodes of the main graph.
  std::vector<SavedResource> variables;
  // For a function, the indices of the variables that it now takes after its other arguments.
  absl::flat_hash_map<const Function*, std::vector<size_t>> taken_by;
};

// Turns weights into variables, whose handles go down through calls, branches and loops. Equal
// weights become one variable.
WeightVariables MoveWeightsToVariables(std::vector<WeightHolder> holders,
                                       const WeightIndex& weights, Model& model);

}  // namespace graphfold
