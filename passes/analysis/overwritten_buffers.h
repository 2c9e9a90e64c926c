#pragma once

#include "passes/graph/graph.h"

namespace graphfold {

// InplaceAdd and its kin write into the buffer of their first input.
bool WritesInput(Op op);

// Brings Node::overwritten() up to date. Such a buffer must be made afresh in each run, serve
// nothing else, and be read when it was, so no pass may touch the nodes around it.
void MarkOverwrittenBuffers(Graph& graph);

}  // namespace graphfold
