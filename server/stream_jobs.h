#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <functional>

#include "absl/status/statusor.h"
#include "passes/io/model_bytes.h"
#include "server/call.h"

namespace graphfold::server {

// What a stream sends once its work is done: one message, and then `model` in chunks.
struct Answer {
  grpc::ByteBuffer message;
  ModelRopes model;
};

// What the header of a streaming call asks for. The streaming methods differ only in this.
struct StreamJob {
  using Send = std::function<void(const grpc::ByteBuffer& progress)>;

  // All the parts that the upload brings.
  v1::ModelHeader upload;
  // Runs on the worker.
  std::function<absl::StatusOr<Answer>(const ModelBytes& upload, const Send& send)> work;
  // Whether the work needs room for samples or activations.
  bool uses_runtime = false;
};

// Reads the first message of a call of `method`. The job must not outlive `call`.
absl::StatusOr<StreamJob> ReadStreamJob(Method method, grpc::ByteBuffer& message, Call& call);

}  // namespace graphfold::server
