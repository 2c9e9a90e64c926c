#pragma once

#include "absl/strings/string_view.h"

namespace graphfold {

// The release, such as "0.1.0".
absl::string_view Version();

}  // namespace graphfold
