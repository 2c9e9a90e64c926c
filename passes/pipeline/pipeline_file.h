#pragma once

#include <string>

#include "absl/status/status.h"
#include "passes/pipeline/optimize.h"

namespace graphfold {

// Adds the named pipelines in the text proto `path` to `environment`. Fails unless
// each has a name of its own and would run within the environment's limits.
absl::Status LoadPipelineFile(const std::string& path, Environment& environment);

}  // namespace graphfold
