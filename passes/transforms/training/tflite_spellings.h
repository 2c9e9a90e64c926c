#pragma once

#include "absl/status/status.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/training/selection.h"

namespace graphfold {

// Respells ops that have no int8 kernel in TFLite with ops that do. The converter would do some of
// this itself, but too late for the new values to have a range.
absl::Status RespellForInt8(const SkipList& skipped, PassContext& context);

}  // namespace graphfold
