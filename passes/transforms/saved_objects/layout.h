#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graphfold/v1/model.pb.h"
#include "passes/transforms/freeze/saver.h"
#include "passes/transforms/saved_objects/lifting.h"

namespace graphfold {

// Makes a SavedModel of `model` once the last pass has run: its functions and objects, if they were
// `lifted`, its weights as `storage` asks, and a checkpoint with those and with `state`. Fails by
// ObjectsCannotStay() if the passes have left nothing that the objects can call.
absl::Status LayOutSavedModel(std::optional<LiftedObjects> lifted, std::vector<SavedResource> state,
                              v1::WeightStorage storage, Model& model, const Resources& resources,
                              std::vector<std::string>& notes);

}  // namespace graphfold
