#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "passes/base/resources.h"

namespace google::protobuf {
class Message;
}

namespace graphfold {

// Reads a text proto as editors save it. A syntax error gives its line and column.
// A `message` on an arena claims room from `resources` as it grows.
absl::Status ParseTextProto(absl::string_view text, const Resources& resources,
                            google::protobuf::Message& message);

// The binary form of `text`, which is a message of the type of `prototype`.
absl::StatusOr<SharedBytes> TextProtoToBinary(absl::string_view text,
                                              const google::protobuf::Message& prototype,
                                              const Resources& resources);

// InvalidArgument if `message` has fields that our schema lacks, which text cannot
// carry. It loses them.
absl::StatusOr<std::string> PrintTextProto(google::protobuf::Message& message);

}  // namespace graphfold
