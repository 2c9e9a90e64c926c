#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "passes/pipeline/optimize.h"
#include "passes/pipeline/registry.h"
#include "passes/rewrite/pass_arguments.h"

namespace graphfold {

// One pass of a pipeline, with its arguments checked and its defaults filled in.
struct PassCall {
  const PassDef* pass = nullptr;
  PassArguments arguments;
  bool ignore_errors = false;
  // If not 0, this many passes, of which this is the last, are repeated until nothing changes.
  size_t ends_cycle_of = 0;
};

// Reads the Graph Transform Tool's grammar, with `#` comments, and expands named
// pipelines. An error gives its line and column.
absl::StatusOr<std::vector<PassCall>> ParsePipeline(absl::string_view text,
                                                    const Environment& environment);

}  // namespace graphfold
