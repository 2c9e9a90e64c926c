#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/base/resources.h"
#include "passes/graph/graph.h"
#include "passes/io/function_edit.h"
#include "passes/io/saved_values.h"

namespace graphfold {

// How to turn variables into constants. A variable qualifies if all that the
// pinned nodes need of it is to read it. Its handle may pass through branches,
// loops and calls on the way, which then carry its value instead.
struct FreezePlan {
  struct Frozen {
    const Node* variable;
    StoredTensor value;
  };
  struct Kept {
    const Node* variable;
    // A clause, such as "'step' (AssignAddVariableOp) writes it or needs its handle".
    std::string why;
  };

  std::vector<Frozen> frozen;
  std::vector<Kept> kept;
  // For the nodes of the graph that read or pass on a handle.
  std::vector<NodeEdit> edits;
  // Copies of the functions that were given a handle, which the edits name.
  std::vector<Function> functions;
};

// Such an op gets a plain value even from a reference variable.
bool TakesNoReference(const OpDef& def);

// InvalidArgument if a variable that is needed cannot be read from `values`.
absl::StatusOr<FreezePlan> PlanFreeze(const Graph& graph, const SavedValues& values,
                                      const Resources& resources);

}  // namespace graphfold
