#pragma once

#include "passes/ir/graph.h"

namespace graphfold {

// Brings Node::overwritten() up to date. A buffer that is written in place must be made afresh in
// each run, serve nothing else, and be read when it was, so no pass may touch the nodes around it.
// If `calls_may_write`, each call counts as an op that does.
void MarkOverwrittenBuffers(Graph& graph, bool calls_may_write);

}  // namespace graphfold
