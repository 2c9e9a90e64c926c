#include "passes/base/version.h"

namespace graphfold {

absl::string_view Version() { return GRAPHFOLD_VERSION; }

}  // namespace graphfold
