#pragma once

#include "absl/status/statusor.h"
#include "passes/base/resources.h"
#include "passes/io/model_bytes.h"
#include "passes/ir/model.h"

namespace graphfold {

// Reads the MetaGraph of a SavedModel that serving loads, and its assets. Its
// variables are not yet bound; see serving.h.
absl::StatusOr<Model> ReadSavedModel(const ModelBytes& bytes, const Resources& resources);

// A SavedModel with no checkpoint and no object graph, which every loader takes
// as one from TensorFlow 1. `model` must have been read from a SavedModel.
absl::StatusOr<ModelRopes> WriteSavedModel(const Model& model);

}  // namespace graphfold
