#include "passes/transforms/compat/spellings.h"

#include <algorithm>
#include <array>
#include <vector>

#include "passes/base/status_macros.h"
#include "passes/transforms/compat/rules.h"

namespace graphfold {
namespace {

using enum Op;

struct Spelling {
  // The name of the rewrite in a report.
  absl::string_view name;
  bool (*respell)(const Node&, PassContext&);
  absl::Span<const Op> starts_from;
  // A graph that has none of these ops is not searched.
  absl::Span<const Op> needs;
};

template <Op... kList>
constexpr std::array<Op, sizeof...(kList)> kOps = {kList...};

// oneDNN's fusion of this form ignores the graph's epsilon, and mistakes some axes.
constexpr Spelling kLayerNorm = {"centre_layer_norm", CentreLayerNorm, kOps<kAdd, kAddV2, kSub>,
                                 kOps<kMean>};

constexpr Spelling kSpellings[] = {
    kLayerNorm,
    // oneDNN's fusion of this form takes the statistics of the last axis alone.
    {"unfuse_layer_norm_of_several_axes", UnfuseLayerNormOfSeveralAxes, kOps<kAddV2>,
     kOps<kFusedBatchNormV3>},
    // Without oneDNN, the two are fused into a kernel that refuses groups.
    {"unfuse_grouped_convolution_bias", UnfuseGroupedConvolutionBias, kOps<kBiasAdd>,
     kOps<kConv2D>},
    // The kernel that a convolution and a batch norm become has one layout, and refuses groups.
    {"unfuse_batch_norm", UnfuseBatchNorm,
     kOps<kFusedBatchNorm, kFusedBatchNormV2, kFusedBatchNormV3>, kOps<kConv2D>},
    // The fused kernel has one layout, and so adds the bias along the wrong axis or aborts.
    {"unfuse_bias_of_other_layout", UnfuseBiasOfOtherLayout, kOps<kBiasAdd>,
     kOps<kConv2D, kConv3D, kDepthwiseConv2dNative>},
    // Grappler multiplies the two constants, and then aborts on the stale shape of their product.
    {"separate_scales_from_convolution", SeparateScalesFromConvolution, kOps<kMul, kRealDiv>,
     kOps<kConv2D, kConv3D>},
    // Grappler swaps an operand with that of a later sum, and the BiasAdd then refuses it.
    {"unfuse_swappable_bias", UnfuseSwappableBias, kOps<kBiasAdd>, kOps<kAdd, kAddV2, kSub>},
    // With oneDNN, the convolution and a bias are fused into a kernel that aborts the process.
    {"split_depthwise_padding", SplitDepthwisePadding, kOps<kDepthwiseConv2dNative>,
     kOps<kDepthwiseConv2dNative>},
    // oneDNN's fusions of swish, mish and norms delete their inner nodes, even an input or output.
    {"unfuse_pinned_node", UnfusePinnedNode, kOps<kBiasAdd, kSigmoid, kSoftplus, kTanh, kMul, kSub>,
     kOps<kSigmoid, kSoftplus, kMean>},
};

bool MayOccurIn(const Graph& graph, const Spelling& spelling) {
  const auto is_present = [&graph](Op op) { return graph.Has(op); };
  return std::ranges::any_of(spelling.needs, is_present) &&
         std::ranges::any_of(spelling.starts_from, is_present);
}

absl::Status Apply(absl::Span<const Spelling> table, PassContext& context) {
  std::vector<Spelling> rows;
  for (const Spelling& row : table) {
    if (MayOccurIn(context.graph(), row)) rows.push_back(row);
  }
  if (rows.empty()) return absl::OkStatus();
  for (const Node* node : context.graph().Nodes()) {
    if (node->op() == kConst) continue;
    GF_RETURN_IF_ERROR(context.CheckCancelled());
    for (const Spelling& row : rows) {
      if (node->erased() || std::ranges::count(row.starts_from, node->op()) == 0) continue;
      context.rewriter().Begin(row.name, *node);
      if (row.respell(*node, context)) context.rewriter().EraseOrphans();
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AvoidRuntimeFaults(PassContext& context) { return Apply(kSpellings, context); }

absl::Status RespellLayerNorms(PassContext& context) { return Apply({&kLayerNorm, 1}, context); }

}  // namespace graphfold
