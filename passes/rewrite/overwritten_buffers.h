#pragma once

#include "passes/ir/graph.h"

namespace graphfold {

// Brings Node::overwritten() up to date. A buffer that is written in place must be made afresh in
// each run, serve nothing else, and be read when it was, so no pass may touch the nodes around it.
// If `calls_may_write`, each call counts as an op that does.
void MarkOverwrittenBuffers(Graph& graph, bool calls_may_write);

// Marks likewise the readers of a reference variable's buffer, until the next pass. An Assign
// writes into that buffer, so a rule may not move such a read to another time.
void MarkReadersOfReferences(Graph& graph);

}  // namespace graphfold
