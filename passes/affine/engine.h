#pragma once

#include "absl/status/status.h"
#include "passes/affine/rules.h"
#include "passes/analysis/pass_context.h"

namespace graphfold {

// Every spelling of a batch norm, and all constant arithmetic, is a scale and a
// shift per channel. A chain of them composes into one, which moves back through
// the ops that commute with it until a layer absorbs it. What no earlier layer can
// take goes into the next ones, and a batch norm that is still left is shortened
// to one Mul and one Add and gets a remark.
absl::Status FoldScalings(const FoldRules& rules, PassContext& context);

}  // namespace graphfold
