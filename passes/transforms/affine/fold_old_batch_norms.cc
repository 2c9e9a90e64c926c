#include "passes/transforms/affine/engine.h"

namespace graphfold {

// BatchNorm(Conv(x, w)) => BiasAdd(Conv(x, w * k), b)
absl::Status FoldOldBatchNorms(PassContext& context) {
  using enum Op;
  return FoldScalings({.steps = Only({kFusedBatchNorm, kFusedBatchNormV2, kFusedBatchNormV3,
                                      kBatchNormWithGlobalNormalization}),
                       .crossings = Only({kBatchToSpaceND, kConcat, kConcatV2}),
                       .layers = Only({kConv2D, kDepthwiseConv2dNative}),
                       .treats_leftovers = false,
                       .keeps_zero_bias = true,
                       .bias_suffix = "_bn_offset"},
                      context);
}

}  // namespace graphfold
