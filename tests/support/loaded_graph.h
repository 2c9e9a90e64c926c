#pragma once

// Graph text as the product's Graph, for tests of what lies below the passes.

#include <string>

#include "passes/ir/graph.h"

namespace graphfold::test {

// With its `feed` and `fetch` marks, and not verified. Throws if the reader refuses it.
Graph LoadGraph(const std::string& text);

// Throws if there is no such node.
const Node& NodeOf(const Graph& graph, const std::string& name);

// The nodes in file order: "a=Placeholder() b=Add(a,a:1,^c)".
std::string Outline(const Graph& graph);
// "a b c".
std::string Names(const NodeList& nodes);

}  // namespace graphfold::test
