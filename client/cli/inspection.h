#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/terminal.h"
#include "graphfold/cli/output.pb.h"

namespace graphfold {

struct InspectionRequest {
  std::string path;
  // If empty, that of the checkpoint beside a .meta file, if there is one.
  std::string checkpoint_prefix;
  // If empty, those of the signatures, or else the likely ones.
  std::vector<std::string> outputs;
};

// Reads the model, and tries on it the command that it suggests. Writes nothing.
absl::StatusOr<cli::Inspection> Inspect(InspectionRequest request);

// Long lists are cut short.
std::string InspectionText(const cli::Inspection& inspection, const Palette& palette);

}  // namespace graphfold
