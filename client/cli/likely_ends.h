#pragma once

#include <cstddef>
#include <vector>

#include "passes/analysis/shapes.h"
#include "passes/graph/graph.h"

// Guesses, for a verified graph that comes without a signature, at how it is called.
namespace graphfold {

// The results that nothing reads, without the debris of training, saving and control
// flow, in file order.
NodeList LikelyOutputs(const Graph& graph);

// How many Switch, If and Select nodes choose by the value of `placeholder`.
size_t BranchesDrivenBy(const Node& placeholder, Shapes& shapes);

}  // namespace graphfold
