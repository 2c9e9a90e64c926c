#pragma once

#include "graphfold/v1/report.pb.h"
#include "passes/ir/graph.h"

namespace graphfold {

// The control inputs come last, in order of name.
v1::NodeState StateOf(const Node& node);

}  // namespace graphfold
