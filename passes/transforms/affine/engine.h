#pragma once

#include "absl/status/status.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/affine/scope.h"

namespace graphfold {

// Every spelling of a batch norm, and all constant arithmetic, is a scale and a
// shift per channel. A chain of them composes into one, which moves back through
// the ops that commute with it until a layer absorbs it. What no earlier layer can
// take goes into the next ones, and a batch norm that is still left is shortened
// to one Mul and one Add and gets a remark.
absl::Status FoldScalings(const FoldScope& scope, PassContext& context);

}  // namespace graphfold
