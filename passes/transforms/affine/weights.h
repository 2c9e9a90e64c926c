#pragma once

#include "passes/rewrite/pass_context.h"

namespace graphfold {

// The constant in input `slot` of a layer that computes in `dtype`, in a form that
// can be scaled.
OrRefusal<ConstantValue> WeightsOf(const Node& layer, int slot, DType dtype, PassContext& context);

// `weights` times `scaling`, unless a finite weight would stop being finite or the
// weights would lose their precision.
OrRefusal<StoredTensor> ScaledWeights(const Node& layer, const StoredTensor& weights,
                                      ChannelFactors scaling, const Resources& resources);

// The deepest node behind input `slot` of `layer` that holds the same value and
// serves nothing else, and so may be given another; or null.
const Node* ExclusiveSource(const Node& layer, int slot);

}  // namespace graphfold
