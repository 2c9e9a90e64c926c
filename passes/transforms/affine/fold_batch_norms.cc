#include "passes/transforms/affine/engine.h"

namespace graphfold {

// Mul(Layer(x, w), k) => Layer(x, w * k)
absl::Status FoldBatchNorms(PassContext& context) {
  using enum Op;
  return FoldScalings({.steps = Only({kMul}),
                       .crossings = Only({}),
                       .layers = Only({kConv2D, kDepthwiseConv2dNative, kMatMul}),
                       .treats_leftovers = false},
                      context);
}

}  // namespace graphfold
