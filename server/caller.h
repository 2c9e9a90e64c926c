#pragma once

#include <grpcpp/server_context.h>

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// What a call's metadata and connection say about it.

namespace graphfold::server {

// The first value of `key`, or nothing.
absl::string_view Header(const grpc::CallbackServerContext& context, const char* key);

// The caller's own id if it is usable, and else a random one.
std::string RequestId(const grpc::CallbackServerContext& context);

// Who calls, unless a named token says so: "cert:NAME" after the client certificate, or else the
// address without its port. No token's name has a colon, so none is mistaken for these.
std::string CallerOfConnection(const grpc::CallbackServerContext& context);

// InvalidArgument if one is malformed, or if there are too many.
absl::StatusOr<std::map<std::string, std::string>> LabelsOf(
    const grpc::CallbackServerContext& context);

}  // namespace graphfold::server
