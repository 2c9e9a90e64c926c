#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace google::protobuf {
class Message;
}

namespace graphfold {

enum class JsonStyle {
  // Indented, and with every field.
  kReadable,
  // On one line, without the fields that are at their default.
  kCompact,
};

// Protobuf's JSON mapping, with the field names of the .proto file.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message,
                                   JsonStyle style = JsonStyle::kReadable);

}  // namespace graphfold
