#pragma once

#include "absl/strings/string_view.h"

namespace graphfold {

// Copies `bytes` to `out` in memory, without first reading it into the cache. memcpy does that only
// for a single copy of many megabytes, and not for the many pieces of an upload.
void CopyPastCache(absl::string_view bytes, char* out);

}  // namespace graphfold
