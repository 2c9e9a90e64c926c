#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "graphfold/v1/report.pb.h"
#include "passes/io/model_bytes.h"
#include "passes/ir/model.h"

namespace graphfold {

// A model on disk, read in this process to be looked at.
struct LocalModel {
  // The graph is not verified. Errors name the path.
  static absl::StatusOr<LocalModel> Read(const std::string& path,
                                         const std::string& checkpoint_prefix = "");

  ModelBytes bytes;
  Model model;
};

// With the control inputs last, by name.
v1::NodeState StateOf(const Node& node);

}  // namespace graphfold
