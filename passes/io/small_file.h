#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace graphfold {

// A copy of the regular file `path`. Unlike a mapping, it is safe while someone rewrites the file.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

}  // namespace graphfold
