#pragma once

#include "absl/status/status.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/affine/scope.h"

namespace graphfold {

// The attribute of a sum that stands for a BiasAdd on purpose, so that no fold makes it one again.
inline constexpr absl::string_view kBiasMark = "_unfused_bias";

// Every spelling of a batch norm, and all constant arithmetic, is a scale and a
// shift per channel. A chain of them composes into one, which moves back through
// the ops that commute with it until a layer absorbs it. What no earlier layer can
// take goes into the next ones, and a batch norm that is still left is shortened
// to one Mul and one Add and gets a remark.
absl::Status FoldScalings(const FoldScope& scope, PassContext& context);

}  // namespace graphfold
