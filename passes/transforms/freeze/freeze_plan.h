#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/base/resources.h"
#include "passes/io/saved_model/saved_values.h"
#include "passes/ir/function.h"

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
  // The nodes that read or hand on one of the frozen variables.
  NodeList receivers;
};

// InvalidArgument if a variable that is needed cannot be read from `values`.
absl::StatusOr<FreezePlan> PlanFreeze(const Module& module, const SavedValues& values,
                                      const Resources& resources);

}  // namespace graphfold
