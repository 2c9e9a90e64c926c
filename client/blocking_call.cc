#include "client/blocking_call.h"

#include <grpcpp/channel.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "protos/transport/metadata.h"

namespace graphfold {

BlockingCall::BlockingCall(const std::shared_ptr<grpc::Channel>& channel, const std::string& method,
                           const std::string& token, const CallTags& tags, Deadline deadline) {
  context_.set_deadline(deadline);
  if (!token.empty()) context_.AddMetadata(kAuthorizationKey, kBearerPrefix + token);
  if (!tags.request_id.empty()) context_.AddMetadata(kRequestIdKey, tags.request_id);
  if (!tags.traceparent.empty()) context_.AddMetadata(kTraceparentKey, tags.traceparent);
  for (const auto& [key, value] : tags.labels) {
    context_.AddMetadata(kLabelKey, absl::StrCat(key, "=", value));
  }
  stream_ = grpc::GenericStub(channel).PrepareCall(&context_, method, &events_);
  stream_->StartCall(this);
  Await();
}

BlockingCall::~BlockingCall() {
  if (finished_) return;
  context_.TryCancel();
  Finish().IgnoreError();
}

bool BlockingCall::Write(const grpc::ByteBuffer& message) {
  stream_->Write(message, this);
  return Await();
}

bool BlockingCall::CloseWrites() {
  stream_->WritesDone(this);
  return Await();
}

bool BlockingCall::AwaitInitialMetadata() {
  stream_->ReadInitialMetadata(this);
  return Await();
}

bool BlockingCall::Read(grpc::ByteBuffer& message) {
  message.Clear();
  stream_->Read(&message, this);
  return Await();
}

absl::Status BlockingCall::Finish() {
  finished_ = true;
  grpc::Status status;
  stream_->Finish(&status, this);
  Await();
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

std::optional<std::chrono::milliseconds> BlockingCall::RetryAfter() const {
  const auto& trailers = context_.GetServerTrailingMetadata();
  const auto found = trailers.find(kRetryAfterKey);
  uint32_t milliseconds = 0;
  if (found == trailers.end() ||
      !absl::SimpleAtoi({found->second.data(), found->second.size()}, &milliseconds)) {
    return std::nullopt;
  }
  return std::chrono::milliseconds(milliseconds);
}

bool BlockingCall::Await() {
  void* tag = nullptr;
  bool ok = false;
  return events_.Next(&tag, &ok) && ok;
}

}  // namespace graphfold
