#pragma once

#include "passes/ops/evaluation.h"

// How the runtime computes layers and pools, on floats.
namespace graphfold::run {

// The zeros before and after each axis, if an op lists them.
absl::Span<const int64_t> ListedPadding(const Node& node);

// These four read the window from the attributes, and the output's shape from `shapes[0]`.
Tensors Convolve(const Evaluation& op);
Tensors ConvolveDepthwise(const Evaluation& op);
Tensors PoolLargest(const Evaluation& op);
Tensors PoolAverage(const Evaluation& op);

Tensors ConvolveTransposed(const Evaluation& op);
Tensors MultiplyMatrices(const Evaluation& op);

}  // namespace graphfold::run
