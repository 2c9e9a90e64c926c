#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/pipeline/optimize.h"

namespace graphfold {

// What `optimize` and `transform_graph` have in common: a model on disk, and the
// pipeline that it is to go through.
struct FileJob {
  std::string model_path;
  // Tell a text GraphDef from a binary one by its bytes, and not by its name.
  bool ignore_model_extension = false;
  std::string checkpoint_prefix;
  std::string output_path;
  // Each is a comma-separated list.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // Prepare() adds the names of the lists above and, unless it has one, the output
  // format that `output_path` asks for.
  v1::OptimizeOptions options;

  // Checks what needs no file.
  absl::Status CheckUsage() const;

  // Reads the model, and completes `options`.
  absl::StatusOr<ModelBytes> Prepare();
};

}  // namespace graphfold
