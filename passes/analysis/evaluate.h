#pragma once

#include <cstddef>
#include <vector>

#include "absl/types/span.h"
#include "passes/base/resources.h"
#include "passes/graph/node.h"

namespace graphfold {

bool CanEvaluate(Op op);

// The outputs of `node` for these inputs, each computed in its own type as
// TensorFlow would. Empty if TensorFlow would fail or its result is undefined, if
// an output would pass `most_bytes` or the budget, and on cancellation.
std::vector<Tensor> Evaluate(const Node& node, absl::Span<const Tensor> inputs, size_t most_bytes,
                             const Resources& resources);

}  // namespace graphfold
