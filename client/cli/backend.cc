#include "client/cli/backend.h"

#include "absl/strings/str_cat.h"

namespace graphfold {

std::vector<Flag> Backend::WithFlags(std::vector<Flag> flags) { return flags; }

absl::StatusOr<Optimized> Backend::Optimize(const ModelBytes& model,
                                            const v1::OptimizeOptions& options,
                                            ProgressLine& progress) const {
  Environment environment;
  environment.on_progress = [&](const v1::Progress& step) {
    progress.Show(absl::StrCat("Pass ", step.passes_done() + 1, " of ", step.passes_total(), ": ",
                               step.pass()));
  };
  return graphfold::Optimize(model, options, environment);
}

absl::StatusOr<v1::ListPassesResponse> Backend::ListPasses() const {
  return graphfold::ListPasses();
}

}  // namespace graphfold
