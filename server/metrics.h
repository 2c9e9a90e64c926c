#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "graphfold/v1/service.pb.h"
#include "server/call_record.h"
#include "server/options.h"
#include "server/scheduler/admission.h"
#include "server/scheduler/worker_pool.h"

namespace prometheus {
class Exposer;
}

namespace graphfold::server {

// The files that a server reads again while it runs, and their names in labels and in the log.
enum class ConfigFile { kPipelines, kTokens, kCertificates };
inline constexpr const char* kConfigFileNames[] = {"pipelines", "tokens", "certificates"};

// Every series that the server exports. Label values come from fixed sets and the token file, never
// from callers, and series start at zero so that rates see their first event.
// Thread-safe.
class Metrics {
 public:
  // `options`, `admission` and `pool` are read at each scrape, and must outlive this object.
  Metrics(const ServerOptions& options, const v1::ListPassesResponse& passes,
          const Admission& admission, const WorkerPool& pool);
  ~Metrics();

  // Serves /metrics at `address`, and returns the port.
  absl::StatusOr<int> Listen(const std::string& address);

  // Starts the series of a token's name, unless it has them.
  void AddCaller(const std::string& token_name);
  void CountReload(ConfigFile file, bool succeeded);

  void CountStart(Method method);
  void CountEnd(const CallRecord& call);
  void CountReport(const v1::Report& report);
  void CountVerification(const v1::Verification& verification);

 private:
  class Series;

  std::shared_ptr<Series> series_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace graphfold::server
