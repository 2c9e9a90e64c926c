#pragma once

#include "absl/status/statusor.h"
#include "passes/base/resources.h"
#include "passes/io/model_bytes.h"
#include "passes/ir/model.h"

namespace graphfold {

// Reads the MetaGraph of a SavedModel that serving loads, and the files to copy. Its
// variables are not yet bound; see serving.h.
absl::StatusOr<Model> ReadSavedModel(const ModelBytes& bytes, const Resources& resources);

// `model` must have been read from a SavedModel. The parts are cheapest to read in their order.
absl::StatusOr<ModelRopes> WriteSavedModel(const Model& model);

}  // namespace graphfold
