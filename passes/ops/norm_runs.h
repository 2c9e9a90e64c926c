#pragma once

#include "passes/ops/evaluation.h"

// How the runtime computes the ops that bring floats into a range.
namespace graphfold::run {

// Softmax and LogSoftmax.
Tensors Softmax(const Evaluation& op);
// The fused ops, in either mode, and BatchNormWithGlobalNormalization.
Tensors BatchNorm(const Evaluation& op);
Tensors NormalizeLocalResponse(const Evaluation& op);
// The three FakeQuantWithMinMax ops.
Tensors FakeQuantize(const Evaluation& op);

}  // namespace graphfold::run
