#pragma once

#include <cstdint>

#include "passes/rewrite/pass_context.h"

namespace graphfold {

// Const => Mul(Cast(int8 Const), a step for each channel), with the biases of its layers corrected.
absl::Status QuantizeWeightsPerChannel(int64_t minimum_size, PassContext& context);

}  // namespace graphfold
