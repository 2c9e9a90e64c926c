#pragma once

#include "absl/status/status.h"
#include "graphfold/v1/model.pb.h"
#include "passes/ir/model.h"
#include "passes/rewrite/findings.h"

namespace graphfold {

// The variables and tables of `graph` that one of its nodes assigns or fills.
NodeList FilledState(const Graph& graph);

// InvalidArgument, with what to do, if TensorFlow is known not to load or run `model` in this
// format. `filled_before` is the FilledState() from before the passes.
absl::Status CheckLoads(const Model& model, v1::ModelFormat format, const NodeList& filled_before,
                        const Findings& findings);

// For a result without an object graph.
absl::Status CheckTablesHaveNames(const Model& model);

}  // namespace graphfold
