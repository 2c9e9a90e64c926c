#pragma once

#include "absl/strings/string_view.h"

namespace graphfold {

// Whether `text` may stand in a protobuf string field.
bool IsUtf8(absl::string_view text);

// `text` without the byte-order mark that some editors put first.
absl::string_view WithoutByteOrderMark(absl::string_view text);

}  // namespace graphfold
