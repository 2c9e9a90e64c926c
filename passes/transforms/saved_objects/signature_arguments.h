#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/ir/graph.h"

// A signature is described twice: by tensors for sessions, and by arguments for Python.
namespace graphfold {

// The one node that gives all outputs of `signature`; null if there is none.
const Node* NodeOfOutputs(const tf::SignatureDef& signature, const Graph& graph);

// Makes the arguments of a signature those of `inputs`, the nodes that a session feeds. The user
// may have set some to constants, and given others a shape.
absl::Status FitArguments(absl::Span<const Input> inputs, const Graph& graph,
                          tf::SavedBareConcreteFunction& signature,
                          tf::SavedConcreteFunction& trace);

}  // namespace graphfold
