#include "passes/base/text.h"

#include "absl/strings/strip.h"
#include "google/protobuf/stubs/common.h"

namespace graphfold {

bool IsUtf8(absl::string_view text) {
  return google::protobuf::internal::IsStructurallyValidUTF8(text.data(),
                                                             static_cast<int>(text.size()));
}

absl::string_view WithoutByteOrderMark(absl::string_view text) {
  return absl::StripPrefix(text, "\xEF\xBB\xBF");
}

}  // namespace graphfold
