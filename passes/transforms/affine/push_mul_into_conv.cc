#include "passes/transforms/affine/engine.h"

namespace graphfold {

// Mul(Conv(x, w), k) => Conv(x, w * k), with the product in a new constant.
absl::Status PushMulIntoConv(PassContext& context) {
  using enum Op;
  return FoldScalings({.steps = Only({kMul}),
                       .crossings = Only({}),
                       .layers = Only({kConv2D, kConv3D, kDepthwiseConv2dNative}),
                       .treats_leftovers = false,
                       .spares_constant_layers = true,
                       .needs_one_device = true,
                       .reuses_weights = false,
                       .weights_suffix = "/merged_input"},
                      context);
}

}  // namespace graphfold
