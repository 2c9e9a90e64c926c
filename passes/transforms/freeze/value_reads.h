#pragma once

#include "absl/status/status.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {

// Whether input `slot` of `node` is to be a variable or its handle, and is sure to be a plain
// value instead.
bool GetsValueForVariable(const Node& node, int slot);

// False if no node of `graph` can be such a one. This takes no scan.
bool MayGetValuesForVariables(const Graph& graph);

// Makes each node that reads or hands on a variable, but is given a plain value, work on that
// value: ReadVariableOp(Const) => Identity(Const). A function that is given one is copied, once
// for each combination of types. Nodes that write to the variable stay as they are.
absl::Status ReadValuesInPlaceOfVariables(PassContext& context);

}  // namespace graphfold
