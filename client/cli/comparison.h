#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/cli/terminal.h"
#include "graphfold/cli/output.pb.h"
#include "passes/ir/model.h"

namespace graphfold {

// The graphs need not be verified. The order of nodes and of control inputs, how a
// tensor is encoded, and debug information make no difference.
absl::StatusOr<cli::Comparison> Compare(const Model& before, const Model& after);

// One line per difference, then the totals; nothing if the models are the same.
std::string ComparisonText(const cli::Comparison& comparison, const Palette& palette);

}  // namespace graphfold
