#include "server/call.h"

#include <exception>
#include <new>
#include <string>
#include <utility>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ir/growth_meter.h"
#include "passes/pipeline/verify.h"
#include "protos/transport/call_tags.h"
#include "protos/transport/metadata.h"
#include "server/caller.h"

namespace graphfold::server {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr size_t kLongestLoggedPipeline = 200;
// Escaped, a status message must fit the 8 KiB that clients allow for metadata.
constexpr size_t kLongestMessage = 2000;
// A caller's timer fires a little before ours, and its cancellation arrives first.
constexpr std::chrono::milliseconds kDeadlineSlack(20);

std::string Shortened(absl::string_view text, size_t longest) {
  if (text.size() <= longest) return std::string(text);
  while (longest > 0 && (text[longest] & 0xC0) == 0x80) --longest;
  return absl::StrCat(text.substr(0, longest), "...");
}

double SecondsSince(Call::Clock::time_point start) {
  return Seconds(Call::Clock::now() - start).count();
}

}  // namespace

Call::Call(SharedState& shared, Method method, grpc::CallbackServerContext& context)
    : shared_(shared),
      context_(context),
      record_{.method = method,
              .id = RequestId(context),
              .peer = context.peer(),
              .caller = CallerOfConnection(context),
              .trace_id = TraceIdOf(Header(context, kTraceparentKey))},
      environment_{.resources = {.limits = shared.options.limits},
                   .pipelines = shared.pipelines.Copy()} {
  environment_.resources.parallel_for = std::bind_front(&WorkerPool::ParallelFor, &shared.pool);
  context.AddTrailingMetadata(kRequestIdKey, record_.id);
  shared.metrics.CountStart(method);
}

void Call::CountReceived(const grpc::ByteBuffer& message) {
  ++record_.messages_received;
  record_.bytes_in += message.Length();
}

void Call::CountSent(const grpc::ByteBuffer& message) {
  ++record_.messages_sent;
  record_.bytes_out += message.Length();
}

absl::Status Call::Authenticate() {
  const absl::StatusOr<std::string> name =
      shared_.tokens.Check(Header(context_, kAuthorizationKey));
  if (!name.ok()) return Reject(Rejection::kUnauthenticated, name.status());
  record_.token_name = *name;
  if (!name->empty()) record_.caller = *name;
  GF_ASSIGN_OR_RETURN(record_.labels, LabelsOf(context_));
  return absl::OkStatus();
}

void Call::NotePipeline(absl::string_view passes) {
  record_.passes = passes.empty() ? "inference" : Shortened(passes, kLongestLoggedPipeline);
}

absl::Status Call::Admit(size_t model_bytes, bool uses_runtime) {
  applicant_ = {record_.caller, model_bytes, uses_runtime ? options().budget_runtime : 0};
  auto admitted = shared_.admission.Admit(applicant_);
  if (auto* reservation = std::get_if<std::unique_ptr<Admission::Reservation>>(&admitted)) {
    reservation_ = std::move(*reservation);
    bytes_for_nodes_ = options().budget_base / 2;
    Resources& resources = environment_.resources;
    resources.budget =
        MemoryBudget(reservation_->reserved_bytes() - model_bytes - bytes_for_nodes_);
    resources.claim_nodes = std::bind_front(&Call::ClaimNodes, this);
    return uses_runtime ? ReserveForRuntime() : absl::OkStatus();
  }
  switch (const Rejection reason = std::get<Rejection>(admitted)) {
    case Rejection::kMemoryFull:
      return RejectWithRetry(reason, "memory");
    case Rejection::kQueueFull:
      return RejectWithRetry(reason, "queue");
    case Rejection::kDraining:
      return Reject(reason, absl::UnavailableError("the server is shutting down"));
    default:
      return Reject(reason, PastLimit("the model has ", model_bytes, " bytes; this server takes ",
                                      shared_.admission.largest_model(),
                                      " at most (--max-model-size, --memory-limit)"));
  }
}

absl::Status Call::ReserveForRuntime() {
  const size_t reserved = reservation_->reserved_bytes();
  if (!reservation_->Extend(options().budget_runtime)) {
    extension_refused_ = true;
    return PastLimit("no room to run the model");
  }
  MemoryBudget& budget = environment_.resources.budget;
  budget = MemoryBudget(budget.limit() + reservation_->reserved_bytes() - reserved);
  return absl::OkStatus();
}

absl::Status Call::ClaimNodes(size_t nodes) {
  nodes_ += nodes;
  const size_t most = (options().memory_limit - applicant_.model_bytes) / kBytesPerNode;
  if (nodes_ > most) {
    return PastLimit("the graph takes the room of ", nodes_, " nodes or more; beside a model of ",
                     "its size this server has memory for ", most, " (--memory-limit)");
  }
  const size_t needed = nodes_ * kBytesPerNode;
  if (needed <= bytes_for_nodes_) return absl::OkStatus();
  if (!reservation_->Extend(needed - bytes_for_nodes_)) {
    extension_refused_ = true;
    return PastLimit("no room for the nodes");
  }
  bytes_for_nodes_ = needed;
  return absl::OkStatus();
}

absl::Status Call::RejectWithRetry(Rejection reason, absl::string_view what_is_full) {
  const auto wait = shared_.admission.RetryAfter(applicant_).count();
  context_.AddTrailingMetadata(kRetryAfterKey, std::to_string(wait));
  return Reject(reason,
                PastLimit("the server's ", what_is_full, " is full; retry in ", wait, " ms"));
}

absl::Status Call::Reject(Rejection reason, absl::Status status) {
  record_.rejection = reason;
  return status;
}

absl::Status Call::RejectAsStalled(absl::string_view transfer) {
  return Reject(Rejection::kStalled,
                absl::DeadlineExceededError(
                    absl::StrCat("the ", transfer, " stalled: in ", options().stall_seconds,
                                 " s it neither moved by 1 MiB nor was closed (--stall-seconds)")));
}

void Call::Enqueue(std::function<absl::Status()> work, std::function<void(absl::Status)> done) {
  job_ = shared_.pool.Submit(record_.caller, [this, work = std::move(work), done = std::move(done),
                                              enqueued = Clock::now()] {
    record_.work = {.queue_seconds = SecondsSince(enqueued)};
    const Clock::time_point start = Clock::now();
    absl::Status status = Work(work);
    record_.work->seconds = SecondsSince(start);
    done(std::move(status));
  });
}

absl::Status Call::Work(const std::function<absl::Status()>& work) {
  const Seconds limit(options().work_seconds);
  {
    const std::lock_guard lock(cancellation_mutex_);
    Cancellation& cancellation = environment_.resources.cancellation;
    GF_RETURN_IF_ERROR(cancellation.Check());
    cancellation = Cancellation(Clock::now() + std::chrono::ceil<Clock::duration>(limit));
  }
  try {
    // The caller's own deadline arrives as a cancellation.
    absl::Status status = work();
    // An inspection goes on after a trial that got no room, but the caller should come back.
    if (status.ok() && extension_refused_) return PastLimit("no room for the nodes");
    if (!absl::IsDeadlineExceeded(status)) return status;
    return PastLimit("the pipeline ran for more than ", limit.count(), " s (--work-seconds)");
  } catch (const OutOfRoom& refusal) {
    return refusal.status;
  } catch (const std::bad_alloc&) {
    return PastLimit("the server ran out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

absl::StatusOr<Optimized> Call::Optimize(const ModelBytes& model,
                                         const v1::OptimizeOptions& options,
                                         std::function<void(const v1::Progress&)> on_progress) {
  Environment environment = environment_;
  environment.on_progress = std::move(on_progress);
  absl::StatusOr<Optimized> outcome = graphfold::Optimize(model, options, environment);
  if (const auto found = VerificationIn(outcome.status()))
    shared_.metrics.CountVerification(*found);
  GF_ASSIGN_OR_RETURN(Optimized result, std::move(outcome));
  result.report.set_request_id(record_.id);
  shared_.metrics.CountReport(result.report);
  record_.work->batch_norms_folded = result.report.batch_norms_folded();
  record_.work->batch_norms_left = result.report.batch_norms_left();
  return result;
}

absl::StatusOr<v1::Verification> Call::Verify(const ModelBytes& before, const ModelBytes& after,
                                              const v1::VerifyOptions& options) {
  GF_ASSIGN_OR_RETURN(v1::Verification found,
                      VerifyModels(before, after, options, environment_.resources));
  shared_.metrics.CountVerification(found);
  return found;
}

bool Call::Cancel() {
  {
    const std::lock_guard lock(cancellation_mutex_);
    environment_.resources.cancellation.Cancel();
  }
  return job_ && shared_.pool.Withdraw(*job_);
}

grpc::Status Call::Close(absl::Status outcome) {
  if (absl::IsResourceExhausted(outcome) && !record_.rejection) {
    outcome = extension_refused_ ? RejectWithRetry(Rejection::kMemoryFull, "memory")
                                 : Reject(Rejection::kPastLimit, outcome);
  }
  const std::string message = Shortened(outcome.message(), kLongestMessage);
  record_.outcome = absl::Status(outcome.code(), message);
  return {static_cast<grpc::StatusCode>(outcome.code()), message};
}

void Call::LogAndCount() {
  // To a handler, a caller that left looks like an upload that ended early.
  if (context_.IsCancelled() &&
      record_.rejection.value_or(Rejection::kBadUpload) == Rejection::kBadUpload) {
    record_.rejection.reset();
    record_.outcome = std::chrono::system_clock::now() + kDeadlineSlack >= context_.deadline()
                          ? absl::DeadlineExceededError("the caller's deadline passed")
                          : absl::CancelledError("the call was cancelled");
  }
  record_.seconds = SecondsSince(started_);
  WriteToLog(record_);
  shared_.metrics.CountEnd(record_);
}

}  // namespace graphfold::server
