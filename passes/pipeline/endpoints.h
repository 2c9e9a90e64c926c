#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graphfold/v1/model.pb.h"
#include "passes/graph/model.h"

namespace graphfold {

// The outputs of the nodes that nothing reads or waits for, in file order.
std::vector<Value> Sinks(const Graph& graph);

// Marks the inputs and outputs of a verified model, infers those that `options`
// leave open, and turns the placeholders that it sets into constants. Adds a
// sentence to `notes` for each thing that it assumed.
absl::Status BindEndpoints(const v1::OptimizeOptions& options, Model& model,
                           std::vector<std::string>& notes);

}  // namespace graphfold
