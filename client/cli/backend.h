#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/command.h"
#include "client/cli/terminal.h"
#include "passes/pipeline/optimize.h"

namespace graphfold {

// Where a command's work is done: in this process or, with --server, by a server.
class Backend {
 public:
  // `flags`, and after them those that set up this object.
  std::vector<Flag> WithFlags(std::vector<Flag> flags);

  absl::StatusOr<Optimized> Optimize(const ModelBytes& model, const v1::OptimizeOptions& options,
                                     ProgressLine& progress) const;
  absl::StatusOr<v1::ListPassesResponse> ListPasses() const;
};

}  // namespace graphfold
