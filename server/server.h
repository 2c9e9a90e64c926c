#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/options.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace graphfold::server {

class Reloader;
struct SharedState;

// The Optimizer service with its workers, health, reflection and metrics. Use it
// from one thread.
class Server {
 public:
  // Checks the options and their files, and starts to serve.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options);
  // Cancels the calls that are left, and waits until their work has stopped.
  ~Server();

  // HOST:PORT, with the port that was picked.
  const std::string& address() const { return address_; }

  // Call it about once a second. It reloads the tokens and certificates when that is due, and frees
  // the spare upload memory if no upload has reused it.
  void Maintain();
  // Reads the pipelines, tokens and certificates again. A bad file leaves the old one in force.
  void Reload();
  // Whether no request is admitted.
  bool idle() const;

  // Reports NOT_SERVING, admits nothing more, and gives calls in flight the grace
  // period to finish.
  void Drain();

 private:
  explicit Server(std::unique_ptr<SharedState> shared);

  absl::Status ListenForMetrics();
  absl::Status ListenForProbes();
  absl::Status ListenForCalls();

  std::unique_ptr<SharedState> shared_;
  std::unique_ptr<Reloader> reloader_;
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> calls_;
  // Null without --health-listen.
  std::unique_ptr<grpc::Server> probes_;
  std::string address_;
  std::chrono::steady_clock::time_point credentials_loaded_ = std::chrono::steady_clock::now();
};

}  // namespace graphfold::server
