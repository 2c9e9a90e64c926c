#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "passes/io/model_bytes.h"

// Which of the files in a SavedModel's folder are the model's, and which the user's.

namespace graphfold {

// "saved_model.pb" or "saved_model.pbtxt", if `folder` holds one.
std::optional<std::string> GraphFileIn(const std::filesystem::path& folder);

// Whether TensorFlow or Keras writes a file of this name, such as
// "variables/variables.index", into a SavedModel. Assets have no fixed names.
bool IsSavedModelFile(absl::string_view name);

// Refuses if putting `model` in the place of `folder` would lose a file of the user's.
// A file may go if it has one of the fixed names, if it is an asset that the old model
// lists, if `model` brings the same bytes under the same name, or if it is an unedited copy
// of which `model` brings another version.
absl::Status CheckReplaceable(const std::filesystem::path& folder, const ModelRopes& model);

// Marks the files beside the graph in `fresh` as copies, by a time that any edit changes. One that
// was the user's own in the `replaced` folder stays so. Throws filesystem_error.
void MarkCopies(const std::filesystem::path& fresh, const std::filesystem::path& replaced,
                const ModelRopes& model);

// Whether `folder` holds a checkpoint that `model` does not bring back.
bool DropsCheckpoint(const std::filesystem::path& folder, const ModelRopes& model);

}  // namespace graphfold
