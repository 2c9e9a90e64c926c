#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include "server/shared_state.h"

// One function for the streams, and one for the unary methods. Each returns a reactor that deletes
// itself. Messages are raw bytes, so that gRPC's threads parse none that is large.

namespace graphfold::server {

using StreamReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

StreamReactor* HandleStream(SharedState& shared, Method method,
                            grpc::CallbackServerContext& context);

grpc::ServerUnaryReactor* HandleUnary(SharedState& shared, Method method,
                                      grpc::CallbackServerContext& context,
                                      const grpc::ByteBuffer& request, grpc::ByteBuffer& response);

}  // namespace graphfold::server
