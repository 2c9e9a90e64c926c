#include "passes/transforms/spellings/spellings.h"

#include <algorithm>
#include <vector>

#include "passes/rewrite/rules.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

struct Spelling {
  Rule rule;
  // A graph that has none of these ops is not searched.
  std::vector<Op> needs;
};

// oneDNN's fusion of this form ignores the graph's epsilon, and mistakes some axes.
Spelling LayerNorm() {
  return {{"centre_layer_norm", {kAdd, kAddV2, kSub}, CentreLayerNorm}, {kMean}};
}

std::vector<Spelling> Spellings() {
  return {
      LayerNorm(),
      // oneDNN's fusion of this form takes the statistics of the last axis alone.
      {{"unfuse_layer_norm_of_several_axes", {kAddV2}, UnfuseLayerNormOfSeveralAxes},
       {kFusedBatchNormV3}},
      // Without oneDNN, the two are fused into a kernel that refuses groups.
      {{"unfuse_grouped_convolution_bias", {kBiasAdd}, UnfuseGroupedConvolutionBias}, {kConv2D}},
      // The kernel that a convolution and a batch norm become has one layout, and refuses groups
      // and a Tanh.
      {{"unfuse_batch_norm",
        {kFusedBatchNorm, kFusedBatchNormV2, kFusedBatchNormV3},
        UnfuseBatchNorm},
       {kConv2D}},
      // The fused kernel has one layout, and so adds the bias along the wrong axis or aborts.
      {{"unfuse_bias_of_other_layout", {kBiasAdd}, UnfuseBiasOfOtherLayout},
       {kConv2D, kConv3D, kDepthwiseConv2dNative}},
      // Grappler multiplies the two constants, and then aborts on the stale shape of their product.
      {{"separate_scales_from_convolution", {kMul, kRealDiv}, SeparateScalesFromConvolution},
       {kConv2D, kConv3D}},
      // Grappler swaps an operand with that of a later sum, and the BiasAdd then refuses it.
      {{"unfuse_swappable_bias", {kBiasAdd}, UnfuseSwappableBias}, {kAdd, kAddV2, kSub}},
      // With oneDNN, the convolution and a bias are fused into a kernel that aborts the process.
      {{"split_depthwise_padding", {kDepthwiseConv2dNative}, SplitDepthwisePadding},
       {kDepthwiseConv2dNative}},
      // oneDNN's fusions of swish, mish and norms delete their inner nodes, even an input or
      // output.
      {{"unfuse_pinned_node", {kBiasAdd, kSigmoid, kSoftplus, kTanh, kMul, kSub}, UnfusePinnedNode},
       {kSigmoid, kSoftplus, kMean}},
      // oneDNN's fusion computes a GELU whenever each constant is within 0.01 of GELU's.
      {{"unfuse_near_gelu", {kErf, kTanh}, UnfuseNearGelu}, {kMatMul}},
      // With oneDNN, TensorFlow aborts on such a pair.
      {{"remove_idle_control_edges", {kBiasAdd}, DropRepeatedControls}, {kConv2D}},
      // The import refuses an assignment that it can see to change a variable's shape.
      {{"undeclare_resized_variable", {kAssignVariableOp}, UndeclareResizedVariable},
       {kVarHandleOp}},
  };
}

absl::Status Apply(const std::vector<Spelling>& table, PassContext& context) {
  const auto is_present = [&context](Op op) { return context.graph().Has(op); };
  std::vector<Rule> rules;
  for (const Spelling& row : table) {
    if (std::ranges::any_of(row.needs, is_present)) rules.push_back(row.rule);
  }
  return ApplyRules(rules, context);
}

}  // namespace

absl::Status AvoidRuntimeFaults(PassContext& context) { return Apply(Spellings(), context); }

absl::Status RespellLayerNorms(PassContext& context) {
  return Apply({LayerNorm(), {{"apply_gamma_last", {kMul}, ApplyGammaLast}, {kRsqrt}}}, context);
}

}  // namespace graphfold
