#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "passes/pipeline/optimize.h"
#include "protos/transport/call_tags.h"
#include "protos/transport/credential_files.h"

namespace grpc {
class Channel;
}

namespace graphfold {

struct ClientOptions {
  // HOST:PORT, or any gRPC target, such as "ipv4:10.0.0.1:8710,10.0.0.2:8710".
  // Calls take turns among the healthy replicas that it resolves to.
  std::string target;
  // Implied by any of `tls_files`. Without a CA there, the system's are trusted.
  bool tls = false;
  TlsFiles tls_files;
  // Empty for none.
  std::string token;
  // For a whole call with its retries; zero for none.
  std::chrono::duration<double> timeout{0};
  // How long a call goes on trying while the server says that it is full.
  std::chrono::duration<double> wait_for_room{60};
  // For each call, and the same for its retries.
  CallTags tags;
};

// Calls a graphfold server. A call is tried again, for a few seconds, if its
// replica cannot be reached or goes away. Thread-safe; copies share connections.
class Client {
 public:
  // Each may be empty. They run on the caller's thread, and start over on a retry.
  struct Observers {
    std::function<void(size_t bytes_done, size_t bytes_total)> on_upload;
    std::function<void(const v1::Progress&)> on_pass;
    std::function<void(size_t bytes_done, size_t bytes_total)> on_download;
  };

  // Checks the options. The first call connects.
  static absl::StatusOr<Client> Create(ClientOptions options);
  // A client on the same connections whose calls have other tags, such as an id of their own.
  absl::StatusOr<Client> WithTags(CallTags tags) const;

  // As graphfold::Optimize(), with the same bytes and errors.
  absl::StatusOr<Optimized> Optimize(const ModelBytes& model, const v1::OptimizeOptions& options,
                                     const Observers& observers = {}) const;

  // As `graphfold inspect`, `diff` and `verify`. Of the observers, only `on_upload` is called.
  absl::StatusOr<v1::Inspection> Inspect(const ModelBytes& model, const v1::InspectOptions& options,
                                         const Observers& observers = {}) const;
  absl::StatusOr<v1::Comparison> Diff(const ModelBytes& before, const ModelBytes& after,
                                      const v1::DiffOptions& options,
                                      const Observers& observers = {}) const;
  absl::StatusOr<v1::Verification> Verify(const ModelBytes& before, const ModelBytes& after,
                                          const v1::VerifyOptions& options,
                                          const Observers& observers = {}) const;

  absl::StatusOr<v1::ListPassesResponse> ListPasses() const;

 private:
  Client(ClientOptions options, std::shared_ptr<grpc::Channel> channel);

  ClientOptions options_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace graphfold
