#pragma once

#include "absl/strings/string_view.h"

namespace graphfold {

// Whether `text` may stand in a protobuf string field.
bool IsUtf8(absl::string_view text);

// `text` without the byte-order mark that some editors put first.
absl::string_view WithoutByteOrderMark(absl::string_view text);

// The first `size` bytes of `text`, or fewer if that would split a character.
absl::string_view Utf8Prefix(absl::string_view text, size_t size);

}  // namespace graphfold
