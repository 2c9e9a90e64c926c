#pragma once

#include <grpcpp/generic/generic_stub.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "protos/transport/call_tags.h"

namespace graphfold {

// One gRPC call as blocking reads and writes of raw messages. They return false
// once the call is over, and Finish() says why.
class BlockingCall {
 public:
  using Deadline = std::chrono::system_clock::time_point;

  BlockingCall(const std::shared_ptr<grpc::Channel>& channel, const std::string& method,
               const std::string& token, const CallTags& tags, Deadline deadline);
  ~BlockingCall();

  bool Write(const grpc::ByteBuffer& message);
  bool CloseWrites();
  // Waits for the server's initial metadata, or for the end of the call.
  bool AwaitInitialMetadata();
  bool Read(grpc::ByteBuffer& message);

  // Call it at most once, after Read() has returned false.
  absl::Status Finish();
  // After Finish(): the wait that the server asked for, if it invites another try.
  std::optional<std::chrono::milliseconds> RetryAfter() const;

 private:
  bool Await();

  grpc::CompletionQueue events_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  bool finished_ = false;
};

}  // namespace graphfold
