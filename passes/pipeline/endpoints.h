#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graphfold/v1/model.pb.h"
#include "passes/ir/model.h"

namespace graphfold {

class PassRunner;

// The outputs of the nodes that nothing reads or waits for, in file order.
std::vector<Value> Sinks(const Graph& graph);

// Marks the inputs and outputs of a verified model, and infers the outputs if `options` leave
// them open. Adds a sentence to `notes` for each thing that it assumed. A SavedModel that
// `keeps_methods` needs no outputs.
absl::Status BindEndpoints(const v1::OptimizeOptions& options, bool keeps_methods, Model& model,
                           std::vector<std::string>& notes);

// Carries out the options that edit the model before the pipeline starts.
absl::Status SetInputs(const v1::OptimizeOptions& options, const Model& model, PassRunner& runner);

// Unless the inputs were given, marks the placeholders that the outputs need.
void InferInputs(Model& model);

}  // namespace graphfold
