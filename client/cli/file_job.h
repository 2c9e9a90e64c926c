#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/backend.h"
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
  // Its names are filled in from the lists above; so is its output format, from
  // `output_path`, unless it has one.
  v1::OptimizeOptions options;

  // Checks what needs no file.
  absl::Status CheckUsage() const;

  // Reads and optimizes the model. Writing it is left to the caller.
  absl::StatusOr<Optimized> Run(const Backend& backend, ProgressLine& progress) const;
};

}  // namespace graphfold
