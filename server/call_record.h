#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "server/scheduler/admission.h"

namespace graphfold::server {

enum class Method { kOptimize, kOptimizeUnary, kListPasses, kInspect, kDiff, kVerify };

// What the log and the metrics learn of one call.
struct CallRecord {
  Method method;
  std::string id;
  std::string peer;
  // Who it counts as when the server is shared out: `token_name`, unless that is empty.
  std::string caller;
  std::string token_name;
  std::string trace_id;
  std::map<std::string, std::string> labels;
  // The pipeline, if the call names one.
  std::string passes;
  absl::Status outcome;
  std::optional<Rejection> rejection;
  size_t messages_received = 0;
  size_t messages_sent = 0;
  size_t bytes_in = 0;
  size_t bytes_out = 0;
  double seconds = 0;

  // Set if the request reached a worker.
  struct Work {
    double queue_seconds = 0;
    double seconds = 0;
    size_t batch_norms_folded = 0;
    size_t batch_norms_left = 0;
  };
  std::optional<Work> work;
};

// The names in labels and in the log, in the order of their enums.
inline constexpr const char* kMethodNames[] = {"Optimize", "OptimizeUnary", "ListPasses",
                                               "Inspect",  "Diff",          "Verify"};
inline constexpr const char* kRejectionNames[] = {"memory_full", "queue_full",     "draining",
                                                  "too_large",   "past_limit",     "bad_upload",
                                                  "stalled",     "unauthenticated"};
// Spelled as Go's gRPC middleware does, which existing dashboards expect.
inline constexpr const char* kCodeNames[] = {
    "OK",       "Canceled",       "Unknown",          "InvalidArgument",   "DeadlineExceeded",
    "NotFound", "AlreadyExists",  "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
    "Aborted",  "OutOfRange",     "Unimplemented",    "Internal",          "Unavailable",
    "DataLoss", "Unauthenticated"};

void WriteToLog(const CallRecord& call);

}  // namespace graphfold::server
