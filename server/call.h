#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "server/call_record.h"
#include "server/shared_state.h"

namespace graphfold::server {

// The steps that every kind of call goes through, in the order declared here:
// authentication, admission, the work, and then the log and the metrics.
//
// Not thread-safe, except that the enqueued work runs on the worker while
// other threads may use Cancel() and the Count methods.
class Call {
 public:
  using Clock = std::chrono::steady_clock;

  Call(SharedState& shared, Method method, grpc::CallbackServerContext& context);

  const ServerOptions& options() const { return shared_.options; }
  std::chrono::duration<double> stall_time() const {
    return std::chrono::duration<double>(options().stall_seconds);
  }
  // After Admit(), its budget is what the reservation leaves for tensors.
  const Environment& environment() const { return environment_; }

  void CountReceived(const grpc::ByteBuffer& message);
  void CountSent(const grpc::ByteBuffer& message);

  // Finds out who calls, and checks the call's labels.
  absl::Status Authenticate();
  // Notes the pipeline for the log, so that a refusal shows it too.
  void NotePipeline(absl::string_view passes);
  // With `uses_runtime`, the room for activations and samples is part of what must be free.
  absl::Status Admit(size_t model_bytes, bool uses_runtime = false);
  // Adds that room later, for a call that learns only on its worker that it needs it.
  absl::Status ReserveForRuntime();
  // Notes why the call is about to end with `status`, which it returns.
  absl::Status Reject(Rejection reason, absl::Status status);
  absl::Status RejectAsStalled(absl::string_view transfer);

  // Runs `work` on a worker, and then `done` with its status, unless Cancel()
  // withdraws them first. This object must live until `done` is called.
  void Enqueue(std::function<absl::Status()> work, std::function<void(absl::Status)> done);
  // Runs the pipeline. Only the enqueued work may call this.
  absl::StatusOr<Optimized> Optimize(const ModelBytes& model, const v1::OptimizeOptions& options,
                                     std::function<void(const v1::Progress&)> on_progress = {});
  // Likewise compares two models.
  absl::StatusOr<v1::Verification> Verify(const ModelBytes& before, const ModelBytes& after,
                                          const v1::VerifyOptions& options);
  // Stops the work. True if it was still queued, so that `done` will never run.
  bool Cancel();

  // The work must be over before this is called.
  void ReleaseReservation() { reservation_.reset(); }
  // Returns the status to finish the call with.
  grpc::Status Close(absl::Status outcome);
  // Call this from OnDone(), since only then is it known whether the caller left.
  void LogAndCount();

 private:
  // Extends the reservation if the nodes need more than was set aside. It runs on the worker.
  absl::Status ClaimNodes(size_t nodes);
  absl::Status RejectWithRetry(Rejection reason, absl::string_view what_is_full);
  absl::Status Work(const std::function<absl::Status()>& work);

  SharedState& shared_;
  grpc::CallbackServerContext& context_;
  const Clock::time_point started_ = Clock::now();
  CallRecord record_;
  Environment environment_;
  std::unique_ptr<Admission::Reservation> reservation_;
  std::optional<WorkerPool::JobId> job_;
  Applicant applicant_;
  size_t nodes_ = 0;
  size_t bytes_for_nodes_ = 0;
  bool extension_refused_ = false;

  // The worker replaces the cancellation, since the time limit starts when the work does.
  std::mutex cancellation_mutex_;
};

}  // namespace graphfold::server
