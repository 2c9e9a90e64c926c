#pragma once

#include "passes/analysis/pass_context.h"

// The rows of the table of spellings. Each is given a node of an op that it starts from, and
// either rewrites and returns true, or declines. The caller erases what that leaves unused.
namespace graphfold {

bool CentreLayerNorm(const Node& sum, PassContext& context);
bool UnfuseLayerNormOfSeveralAxes(const Node& sum, PassContext& context);
bool UnfuseBatchNorm(const Node& batch_norm, PassContext& context);
bool UnfuseGroupedConvolutionBias(const Node& bias_add, PassContext& context);
bool UnfuseBiasOfOtherLayout(const Node& bias_add, PassContext& context);
bool UnfuseSwappableBias(const Node& bias_add, PassContext& context);
bool SeparateScalesFromConvolution(const Node& outer, PassContext& context);
bool SplitDepthwisePadding(const Node& convolution, PassContext& context);
bool UnfusePinnedNode(const Node& node, PassContext& context);

}  // namespace graphfold
