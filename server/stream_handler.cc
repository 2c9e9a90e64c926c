#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/kernels/copy.h"
#include "protos/transport/chunks.h"
#include "server/alarm.h"
#include "server/call.h"
#include "server/handlers.h"
#include "server/stream_jobs.h"

namespace graphfold::server {
namespace {

using Clock = Call::Clock;

// A header is parsed on a gRPC thread, before the request has a budget.
constexpr size_t kLargestHeader = size_t{1} << 20;

// A call reads the header and the upload, runs the work, and writes the download.
// gRPC's threads, the worker and the stall alarm each take `mutex_`, change the state and call
// Advance(). gRPC never runs a reaction from inside the call that starts it, so holding the lock is
// safe.
class StreamCall : public StreamReactor, public std::enable_shared_from_this<StreamCall> {
 public:
  StreamCall(SharedState& shared, Method method, grpc::CallbackServerContext& context)
      : method_(method),
        context_(context),
        uploads_(shared.uploads),
        call_(shared, method, context) {}

  void Start() {
    const std::lock_guard lock(mutex_);
    self_ = shared_from_this();
    NoteProgress();
    alarm_ = AlarmAfter(call_.stall_time(), weak_from_this());
    Stop(call_.Authenticate());
    Advance();
  }

  void OnReadDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    reading_ = false;
    if (failure_.ok()) Stop(ok ? Receive() : EndUpload());
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    outgoing_.Clear();
    if (!ok) Stop(absl::CancelledError());
    Advance();
  }

  void OnCancel() override {
    const std::lock_guard lock(mutex_);
    Stop(absl::CancelledError());
    Advance();
  }

  void OnDone() override {
    const auto last_owner = std::move(self_);
    const std::lock_guard lock(mutex_);
    alarm_.reset();
    call_.LogAndCount();
  }

  void OnAlarm() {
    const std::lock_guard lock(mutex_);
    if (stage_ == Stage::kFinished) return;
    // A caller can stall only while the server waits to read or write.
    if (!reading_ && !writing_) NoteProgress();
    const auto left = call_.stall_time() - (Clock::now() - last_progress_);
    if (left.count() > 0) {
      alarm_ = AlarmAfter(left, weak_from_this());
      return;
    }
    Stop(call_.RejectAsStalled(writing_ ? "download" : "upload"));
    // A status would wait behind the write.
    if (writing_) context_.TryCancel();
    Advance();
  }

 private:
  enum class Stage { kUpload, kWork, kDownload, kFinished };

  // Starts the next read or write, or finishes the call.
  void Advance() {
    if (stage_ == Stage::kFinished || stage_ == Stage::kWork || writing_) return;
    if (!failure_.ok()) return Close();
    if (stage_ == Stage::kUpload) {
      if (reading_) return;
      reading_ = true;
      StartRead(&incoming_);
    } else if (result_.Valid()) {
      Send(result_);
      result_.Clear();
    } else if (!download_->done()) {
      Send(download_->Next());
    } else {
      Close();
    }
  }

  // Makes the call end with `status`, unless that is OK or another came first.
  void Stop(const absl::Status& status) {
    if (status.ok()) return;
    failure_.Update(status);
    if (stage_ == Stage::kWork && call_.Cancel()) stage_ = Stage::kDownload;
  }

  // Memory is freed first, so that a caller who has the status finds the room free.
  void Close() {
    stage_ = Stage::kFinished;
    upload_.reset();
    model_ = {};
    download_.reset();
    call_.ReleaseReservation();
    Finish(call_.Close(failure_));
  }

  void Send(const grpc::ByteBuffer& message) {
    call_.CountSent(message);
    NoteProgress();
    writing_ = true;
    outgoing_ = message;
    StartWrite(&outgoing_);
  }

  absl::Status Receive() {
    call_.CountReceived(incoming_);
    if (!upload_) return ReceiveHeader();
    const size_t before = upload_->received();
    const absl::Status added = upload_->Add<v1::OptimizeRequest>(incoming_);
    incoming_.Clear();
    if (!added.ok()) return call_.Reject(Rejection::kBadUpload, added);
    // Only whole chunks count, or a trickle could hold the reservation for ever.
    if (upload_->received() / kChunkSize != before / kChunkSize) NoteProgress();
    return absl::OkStatus();
  }

  absl::Status ReceiveHeader() {
    if (incoming_.Length() > kLargestHeader) {
      return InvalidArgument("the first message must be a header of at most ", kLargestHeader,
                             " bytes");
    }
    GF_ASSIGN_OR_RETURN(job_, ReadStreamJob(method_, incoming_, call_));
    GF_RETURN_IF_ERROR(call_.Admit(DeclaredSize(job_.upload), job_.uses_runtime));
    GF_RETURN_IF_ERROR(PrepareUpload(job_.upload));
    // Tells a caller that waits for it that the upload will not be wasted.
    StartSendInitialMetadata();
    NoteProgress();
    return absl::OkStatus();
  }

  absl::Status PrepareUpload(const v1::ModelHeader& header) {
    const size_t size = DeclaredSize(header);
    const std::shared_ptr<char> block = uploads_.Allocate(size);
    if (block == nullptr) return PastLimit("the server is out of memory for ", size, " bytes");
    model_ = SplitIntoParts(header, SharedBytes(block, {block.get(), size}));
    upload_.emplace(size, v1::OptimizeRequest::kChunkFieldNumber,
                    [block](size_t offset, const SharedBytes& piece) {
                      CopyPastCache(piece.view(), block.get() + offset);
                    });
    return absl::OkStatus();
  }

  absl::Status EndUpload() {
    if (!upload_) return InvalidArgument("the call ended without a header");
    // Until it is complete, the block may still hold bytes of another caller's model.
    if (const absl::Status status = upload_->CheckComplete(); !status.ok()) {
      return call_.Reject(Rejection::kBadUpload, status);
    }
    stage_ = Stage::kWork;
    call_.Enqueue(
        [this] { return Work(); },
        [self = shared_from_this()](const absl::Status& status) { self->OnWorkDone(status); });
    return absl::OkStatus();
  }

  // This runs on the worker, which has the model and the result to itself during kWork.
  absl::Status Work() {
    GF_ASSIGN_OR_RETURN(Answer answer,
                        job_.work(model_, std::bind_front(&StreamCall::OnProgress, this)));
    result_.Swap(&answer.message);
    download_.emplace(std::move(answer.model), v1::OptimizeResponse::kChunkFieldNumber);
    return absl::OkStatus();
  }

  void OnProgress(const grpc::ByteBuffer& progress) {
    const std::lock_guard lock(mutex_);
    if (!writing_ && failure_.ok()) Send(progress);
  }

  void OnWorkDone(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    stage_ = Stage::kDownload;
    Stop(status);
    Advance();
  }

  void NoteProgress() { last_progress_ = Clock::now(); }

  const Method method_;
  grpc::CallbackServerContext& context_;
  UploadMemory& uploads_;
  // Held until OnDone(). The worker and the alarm may keep the object a little longer.
  std::shared_ptr<StreamCall> self_;

  std::mutex mutex_;
  Call call_;
  Stage stage_ = Stage::kUpload;
  absl::Status failure_;
  bool reading_ = false;
  bool writing_ = false;
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  Clock::time_point last_progress_;
  std::unique_ptr<grpc::Alarm> alarm_;

  StreamJob job_;
  std::optional<ChunkReader> upload_;
  ModelBytes model_;
  grpc::ByteBuffer result_;
  std::optional<ChunkWriter> download_;
};

}  // namespace

StreamReactor* HandleStream(SharedState& shared, Method method,
                            grpc::CallbackServerContext& context) {
  const auto stream = std::make_shared<StreamCall>(shared, method, context);
  stream->Start();
  return stream.get();
}

}  // namespace graphfold::server
