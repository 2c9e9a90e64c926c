#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graphfold/v1/model.pb.h"

namespace graphfold {

// The files that make up a model on disk.
struct ModelLocation {
  struct File {
    std::string part_name;
    std::filesystem::path path;
  };

  v1::ModelFormat format = v1::MODEL_FORMAT_UNSPECIFIED;
  // The folder of a SavedModel, or else the file of the graph.
  std::filesystem::path root;
  // The graph comes first.
  std::vector<File> files;
};

// Finds what ReadModelFiles() reads, or says what `path` is instead of a model.
absl::StatusOr<ModelLocation> LocateModel(const std::string& path,
                                          const std::string& checkpoint_prefix);

// The prefix of the checkpoint that a saver wrote with the .meta file `path`, or "".
std::string CheckpointBeside(const std::filesystem::path& path);

// For .pb, .pbtxt and .meta, in any letter case.
std::optional<v1::ModelFormat> FormatByExtension(const std::filesystem::path& path);

// Whether the file is called saved_model.pb or saved_model.pbtxt.
bool HasSavedModelName(const std::filesystem::path& path);

}  // namespace graphfold
