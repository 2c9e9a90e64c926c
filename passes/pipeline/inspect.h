#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graphfold/cli/output.pb.h"
#include "passes/pipeline/named_model.h"

namespace graphfold {

struct InspectionRequest {
  NamedModel model;
  // If empty, those of the signatures, or else the likely ones.
  std::vector<std::string> outputs;
  // These two only go into the suggested command. A stem "net" gives `-o net_folded.pb`.
  std::string checkpoint_prefix;
  std::string stem;
};

// Describes the model, suggests a command that optimizes it, and tries that in memory.
absl::StatusOr<cli::Inspection> Inspect(const InspectionRequest& request);

}  // namespace graphfold
