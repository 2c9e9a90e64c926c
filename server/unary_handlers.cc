#include <memory>
#include <mutex>
#include <utility>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/pipeline/verify.h"
#include "protos/transport/chunks.h"
#include "server/alarm.h"
#include "server/call.h"
#include "server/handlers.h"

namespace graphfold::server {
namespace {

class UnaryCall : public grpc::ServerUnaryReactor, public std::enable_shared_from_this<UnaryCall> {
 public:
  UnaryCall(SharedState& shared, Method method, grpc::CallbackServerContext& context,
            const grpc::ByteBuffer& request, grpc::ByteBuffer& response)
      : context_(context), call_(shared, method, context), request_(request), response_(response) {
    call_.CountReceived(request);
  }

  void Start(Method method) {
    const std::lock_guard lock(mutex_);
    self_ = shared_from_this();
    if (const absl::Status status = call_.Authenticate(); !status.ok()) return Close(status);
    if (method == Method::kListPasses) {
      response_ = ToByteBuffer(ListPasses(call_.environment()));
      return Close(absl::OkStatus());
    }
    if (const absl::Status status = Admit(); !status.ok()) return Close(status);
    call_.Enqueue([this] { return Work(); },
                  [this, keep = self_](const absl::Status& status) {
                    const std::lock_guard done_lock(mutex_);
                    Close(status);
                  });
  }

  void OnCancel() override {
    const std::lock_guard lock(mutex_);
    if (call_.Cancel()) Close(absl::CancelledError());
  }

  void OnDone() override {
    const auto last_owner = std::move(self_);
    const std::lock_guard lock(mutex_);
    alarm_.reset();
    // The reservation lasts until now, because the response is held until the caller has it.
    call_.ReleaseReservation();
    call_.LogAndCount();
  }

  void OnAlarm() {
    const std::lock_guard lock(mutex_);
    if (alarm_ == nullptr) return;
    call_.Close(call_.RejectAsStalled("download"));
    context_.TryCancel();
  }

 private:
  absl::Status Admit() {
    // gRPC runs the handler even if the request was cut off.
    if (!request_.Valid()) return InvalidArgument("the request did not arrive");
    if (request_.Length() > call_.options().max_unary_size) {
      return call_.Reject(
          Rejection::kTooLarge,
          PastLimit("the request has ", request_.Length(), " bytes; OptimizeUnary takes ",
                    call_.options().max_unary_size, " at most, so use Optimize"));
    }
    return call_.Admit(request_.Length());
  }

  absl::Status Work() {
    v1::OptimizeUnaryRequest request;
    GF_RETURN_IF_ERROR(FromByteBuffer(request_, request));
    call_.NotePipeline(request.options().passes());
    ModelBytes model{.format = request.model().format()};
    for (v1::Model::Part& part : *request.mutable_model()->mutable_parts()) {
      model.parts.push_back({part.name(), SharedBytes(std::move(*part.mutable_content()))});
    }
    if (UsesRuntime(HeaderOf(AsRopes(model)), request.options(), call_.environment()))
      GF_RETURN_IF_ERROR(call_.ReserveForRuntime());
    GF_ASSIGN_OR_RETURN(Optimized optimized, call_.Optimize(model, request.options()));

    // The result is held twice below, in strings that the budget does not see.
    if (optimized.model.size() > call_.environment().resources.budget.limit() / 2) {
      return PastLimit("the result has ", optimized.model.size(), " bytes, so use Optimize");
    }
    v1::OptimizeUnaryResponse response;
    *response.mutable_report() = std::move(optimized.report);
    response.mutable_model()->set_format(optimized.model.format);
    for (const auto& part : optimized.model.parts) {
      v1::Model::Part& sent = *response.mutable_model()->add_parts();
      sent.set_name(part.name);
      sent.set_content(part.bytes.Flatten());
    }
    response_ = ToByteBuffer(response);
    return absl::OkStatus();
  }

  void Close(const absl::Status& status) {
    if (status.ok()) call_.CountSent(response_);
    alarm_ =
        AlarmAfter(call_.stall_time() * (1 + response_.Length() / kChunkSize), weak_from_this());
    Finish(call_.Close(status));
  }

  grpc::CallbackServerContext& context_;
  // Held until OnDone(). The worker and the alarm may keep the object a little longer.
  std::shared_ptr<UnaryCall> self_;

  std::mutex mutex_;
  Call call_;
  std::unique_ptr<grpc::Alarm> alarm_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer& response_;
};

}  // namespace

grpc::ServerUnaryReactor* HandleUnary(SharedState& shared, Method method,
                                      grpc::CallbackServerContext& context,
                                      const grpc::ByteBuffer& request, grpc::ByteBuffer& response) {
  const auto call = std::make_shared<UnaryCall>(shared, method, context, request, response);
  call->Start(method);
  return call.get();
}

}  // namespace graphfold::server
