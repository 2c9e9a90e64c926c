#pragma once

#include "passes/rewrite/pass_context.h"

// The rows of the table of spellings. Each is the function of a Rule.
namespace graphfold {

bool CentreLayerNorm(const Node& sum, PassContext& context);
bool ApplyGammaLast(const Node& product, PassContext& context);
bool UnfuseLayerNormOfSeveralAxes(const Node& sum, PassContext& context);
bool UnfuseBatchNorm(const Node& batch_norm, PassContext& context);
bool UnfuseGroupedConvolutionBias(const Node& bias_add, PassContext& context);
bool UnfuseBiasOfOtherLayout(const Node& bias_add, PassContext& context);
bool UnfuseSwappableBias(const Node& bias_add, PassContext& context);
bool UnfuseBiasOfTransposedProduct(const Node& bias_add, PassContext& context);
bool UnfuseBiasOfHigherRank(const Node& sum, PassContext& context);
bool SeparateScalesFromConvolution(const Node& outer, PassContext& context);
bool UnfusePad(const Node& convolution, PassContext& context);
bool SplitDepthwisePadding(const Node& convolution, PassContext& context);
bool DropRepeatedControls(const Node& bias_add, PassContext& context);
bool UnfuseActivationOfResidual(const Node& activation, PassContext& context);
bool UnfuseSteepMaximum(const Node& maximum, PassContext& context);
bool UnfuseNearGelu(const Node& curve, PassContext& context);
bool UnfuseNearHardSwish(const Node& clamp, PassContext& context);
bool UnfuseEnlargingMask(const Node& sum, PassContext& context);
bool KeepTiesBeforeArgMax(const Node& arg_max, PassContext& context);
bool KeepExactQuotient(const Node& rounding, PassContext& context);
bool UnfusePinnedNode(const Node& node, PassContext& context);
bool UndeclareResizedVariable(const Node& assignment, PassContext& context);

// For the rows that spare a model which comes with their spelling: whether a root may have it.
bool AddsToScaledProduct(const Node& sum);
bool MayFollowMonotonicOp(const Node& arg_max);
bool RoundsQuotientByLiteral(const Node& rounding);

}  // namespace graphfold
