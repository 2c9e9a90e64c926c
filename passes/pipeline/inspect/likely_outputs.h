#pragma once

#include "passes/analysis/shapes.h"
#include "passes/ir/graph.h"

namespace graphfold {

// A guess at what callers fetch from a verified graph: the results of its network, in file
// order, without what training, saving and control flow added. None if the graph only saves
// and restores, as that of a TensorFlow 2 model without signatures does.
NodeList LikelyOutputs(const Graph& graph, Shapes& shapes);

}  // namespace graphfold
