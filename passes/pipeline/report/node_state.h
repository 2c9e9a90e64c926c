#pragma once

#include <string>

#include "graphfold/v1/report.pb.h"
#include "passes/graph/graph.h"

namespace graphfold {

// The control inputs come last, in order of name.
v1::NodeState StateOf(const Node& node);

// "y = Mul(x, k)", safe to print.
std::string NodeText(const v1::NodeState& node);
// A line that gives `before`, or nothing if `after` reads the same.
std::string WasLine(const char* indent, const v1::NodeState& before, const v1::NodeState& after);

}  // namespace graphfold
