#pragma once

#include "passes/ops/evaluation.h"

// How the runtime computes TensorFlow's ops on 8-bit values, as oneDNN's kernels define them. None
// gives the outputs that hand a range on.
namespace graphfold::run {

Tensors Quantize(const Evaluation& op);
Tensors Dequantize(const Evaluation& op);
// The fused convolutions that requantize, with a float bias.
Tensors ConvolveInt8(const Evaluation& op);
Tensors PoolInt8(const Evaluation& op);

}  // namespace graphfold::run
