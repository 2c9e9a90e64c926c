#pragma once

#include "passes/graph/graph.h"
#include "passes/io/function_def.h"

namespace graphfold {

// Some nodes of a graph as the body of a function without arguments, so that one
// analysis can follow a value through the graph and into the functions that it
// calls. body.nodes[i] stands for nodes[i].
struct GraphBody {
  // `roots` and all that they read or wait for, in file order.
  static GraphBody Above(const Graph& graph, NodeList roots);

  NodeList nodes;
  FunctionBody body;
};

}  // namespace graphfold
