#pragma once

#include "passes/rewrite/pass_context.h"

namespace graphfold {

// Makes each output of `node` that is in use the constant in `values`.
void ReplaceWithConstants(const Node& node, absl::Span<const StoredTensor> values,
                          const NodeList& anchors, Rewriter& rewriter);

// Shape(x)[3] => 64, even if the batch of x is not known.
absl::Status FoldKnownSizes(PassContext& context);

}  // namespace graphfold
