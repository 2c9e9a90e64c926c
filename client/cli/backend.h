#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/command.h"
#include "client/cli/terminal.h"
#include "client/client.h"
#include "passes/pipeline/optimize.h"

namespace graphfold {

// Where a command's work is done: in this process or, with --server, by a server.
class Backend {
 public:
  // `flags`, and after them those that set up this object.
  std::vector<Flag> WithFlags(std::vector<Flag> flags);
  // The same and --pipelines, for a command that knows named pipelines.
  std::vector<Flag> WithPipelineFlags(std::vector<Flag> flags);

  absl::StatusOr<Optimized> Optimize(const ModelBytes& model, const v1::OptimizeOptions& options,
                                     ProgressLine& progress) const;
  absl::StatusOr<v1::Inspection> Inspect(const ModelBytes& model,
                                         const v1::InspectOptions& options) const;
  absl::StatusOr<v1::Comparison> Diff(const ModelBytes& before, const ModelBytes& after,
                                      const v1::DiffOptions& options, bool shows_progress) const;
  absl::StatusOr<v1::Verification> Verify(const ModelBytes& before, const ModelBytes& after,
                                          const v1::VerifyOptions& options,
                                          bool shows_progress) const;
  absl::StatusOr<v1::ListPassesResponse> ListPasses() const;

  const std::string& pipelines_file() const { return pipelines_file_; }

 private:
  absl::StatusOr<Environment> LocalEnvironment() const;
  absl::StatusOr<Client> Connect() const;
  absl::Status SetRequestId(const std::string& id);
  absl::Status AddLabel(const std::string& assignment);

  ClientOptions server_;
  std::string pipelines_file_;
  std::string token_file_;
  double timeout_seconds_ = 0;
  Flag::Parser set_request_id_ = std::bind_front(&Backend::SetRequestId, this);
  Flag::Parser add_label_ = std::bind_front(&Backend::AddLabel, this);
};

}  // namespace graphfold
