#include "passes/transforms/spellings/spellings.h"

#include <algorithm>
#include <vector>

#include "passes/io/graph_def/function_def.h"
#include "passes/io/graph_def/function_summary.h"
#include "passes/rewrite/rules.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

struct Spelling {
  bool MayOccurIn(const Graph& graph) const {
    return std::ranges::any_of(needs, [&graph](Op op) { return graph.Has(op); });
  }

  Rule rule;
  // A graph that has none of these ops is not searched.
  std::vector<Op> needs;
  // If set, a model that comes with such a root is spared the row, since its users know it as
  // TensorFlow runs it. The row then only keeps our rewrites from bringing the spelling about.
  bool (*is_spelled_by)(const Node& root) = nullptr;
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
      // and some activations.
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
      // oneDNN's fusion with a residual sum has no kernel for a transposed input.
      {{"unfuse_bias_of_transposed_product", {kBiasAdd}, UnfuseBiasOfTransposedProduct}, {kMatMul}},
      // oneDNN's fusion gives the sum the rank of the product.
      {{"unfuse_bias_of_higher_rank", {kAdd, kAddV2}, UnfuseBiasOfHigherRank}, {kMatMul}},
      // oneDNN's fusion pads the spatial axes alone. In 3D it also forgets SAME, and aborts on
      // int64.
      {{"unfuse_pad", {kConv2D, kConv3D}, UnfusePad}, {kPad}},
      // With oneDNN, the convolution and a bias are fused into a kernel that aborts the process.
      {{"split_depthwise_padding", {kDepthwiseConv2dNative}, SplitDepthwisePadding},
       {kDepthwiseConv2dNative}},
      // oneDNN's fusions of swish, mish and norms delete their inner nodes, even an input or
      // output.
      {{"unfuse_pinned_node", {kBiasAdd, kSigmoid, kSoftplus, kTanh, kMul, kSub}, UnfusePinnedNode},
       {kSigmoid, kSoftplus, kMean}},
      // So does that of a convolution, a plain sum and a leaky ReLU that is spelled with Maximum.
      {{"unfuse_pinned_node", {kAdd, kAddV2}, UnfusePinnedNode}, {kMaximum}},
      // oneDNN's fusion of a convolution and a residual sum forgets a slope, and refuses a mish.
      {{"unfuse_activation_of_residual", {kLeakyRelu, kSoftplus}, UnfuseActivationOfResidual},
       {kConv2D, kConv3D}},
      // oneDNN takes this for a leaky ReLU, which it is only up to a factor of 1.
      {{"unfuse_steep_maximum", {kMaximum}, UnfuseSteepMaximum}, {kMaximum}},
      // oneDNN's fusion computes a GELU whenever each constant is within 0.01 of GELU's.
      {{"unfuse_near_gelu", {kErf, kTanh}, UnfuseNearGelu}, {kMatMul}},
      // The same goes for the sixth in a hard swish.
      {{"unfuse_near_hard_swish", {kRelu6}, UnfuseNearHardSwish},
       {kConv2D, kDepthwiseConv2dNative}},
      // oneDNN's fusion of attention's scale and mask keeps the product's shape.
      {{"unfuse_enlarging_mask", {kAdd, kAddV2}, UnfuseEnlargingMask},
       {kBatchMatMulV2},
       AddsToScaledProduct},
      // Grappler drops a monotonic op before these, though it may make ties.
      {{"keep_ties_before_arg_max", {kArgMax, kArgMin}, KeepTiesBeforeArgMax},
       {kArgMax, kArgMin},
       MayFollowMonotonicOp},
      // Grappler multiplies by a divisor's reciprocal, and so misses whole numbers.
      {{"keep_exact_quotient",
        {kFloor, kCeil, kRound, kRint, kCast, kBucketize, kFloorDiv, kFloorMod, kSign, kEqual,
         kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual},
        KeepExactQuotient},
       {kDiv, kRealDiv},
       RoundsQuotientByLiteral},
      // With oneDNN, TensorFlow aborts on such a pair.
      {{"remove_idle_control_edges", {kBiasAdd}, DropRepeatedControls}, {kConv2D}},
      // The import refuses an assignment that it can see to change a variable's shape.
      {{"undeclare_resized_variable", {kAssignVariableOp}, UndeclareResizedVariable},
       {kVarHandleOp}},
  };
}

absl::Status Apply(const std::vector<Spelling>& table, PassContext& context) {
  std::vector<Rule> rules;
  for (const Spelling& row : table) {
    if (row.MayOccurIn(context.graph())) rules.push_back(row.rule);
  }
  return ApplyRules(rules, context);
}

bool HasSpelling(const Graph& graph, const Spelling& row) {
  const auto spells = [&row](const Node* node) {
    return std::ranges::count(row.rule.roots, node->op()) > 0 && row.is_spelled_by(*node);
  };
  return row.MayOccurIn(graph) && std::ranges::any_of(graph.Nodes(), spells);
}

// A function's body is read only if it has the ops.
bool HasSpelling(Function& function, const Module& module, const Spelling& row) {
  const auto is_present = [&](Op op) { return SummaryOf(function).op_counts.contains(NameOf(op)); };
  if (std::ranges::none_of(row.needs, is_present)) return false;
  const Body* body = BodyOf(function, module);
  return body == nullptr || HasSpelling(body->graph, row);
}

}  // namespace

PassArguments RowsToSpare(const Module& module) {
  const std::vector<Function*> functions = ReachableFunctions(module);
  PassArguments arguments;
  for (const Spelling& row : Spellings()) {
    if (row.is_spelled_by == nullptr) continue;
    const auto has_spelling = [&](Function* each) { return HasSpelling(*each, module, row); };
    if (HasSpelling(module.graph, row) || std::ranges::any_of(functions, has_spelling))
      arguments.Add(row.rule.name, "false");
  }
  return arguments;
}

absl::Status AvoidRuntimeFaults(PassContext& context) {
  std::vector<Spelling> table = Spellings();
  std::erase_if(table, [&context](const Spelling& row) {
    return context.arguments().Bool(row.rule.name) == false;
  });
  return Apply(table, context);
}

absl::Status RespellLayerNorms(PassContext& context) {
  return Apply({LayerNorm(), {{"apply_gamma_last", {kMul}, ApplyGammaLast}, {kRsqrt}}}, context);
}

}  // namespace graphfold
