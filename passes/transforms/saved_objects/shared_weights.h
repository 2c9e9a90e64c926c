#pragma once

#include <vector>

#include "passes/transforms/saved_objects/weight_holders.h"

namespace graphfold {

// Moves the weights that several of `holders` have into functions of their own. TensorFlow inlines
// those as it loads the model, and so still sees constants.
void ShareWeights(const std::vector<WeightHolder>& holders, const WeightIndex& weights,
                  Module& module);

}  // namespace graphfold
