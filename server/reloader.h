#pragma once

#include <memory>

#include "absl/status/status.h"
#include "server/certificates.h"
#include "server/shared_state.h"

namespace graphfold::server {

// Reads the files that the options name into a server, at its start and while it runs. Calls in
// flight keep what they started with. Use it from one thread.
class Reloader {
 public:
  explicit Reloader(SharedState& shared);

  // Fails at the first bad file.
  absl::Status LoadAll();

  // A bad file leaves the old one in force, and shows in the log and the metrics.
  void ReloadAll();
  // The same for tokens and certificates. A half-written file of pipelines may be valid, so those
  // are read only on request.
  void ReloadCredentials();

  // Null without TLS.
  const std::shared_ptr<Certificates>& certificates() const { return certificates_; }

 private:
  bool IsInUse(ConfigFile file) const;
  absl::Status Load(ConfigFile file);
  absl::Status LoadPipelines();
  absl::Status LoadTokens();
  bool Reload(ConfigFile file);

  SharedState& shared_;
  std::shared_ptr<Certificates> certificates_;
};

}  // namespace graphfold::server
