#include "passes/transforms/training/tflite_kernels.h"

#include <algorithm>
#include <cmath>

#include "passes/analysis/patterns.h"

namespace graphfold {
namespace {

using enum Op;

// The form with Tanh has eight.
constexpr size_t kMostGeluNodes = 10;

// `product` and the nodes that only lead to it, if they are an elementwise function of one value.
NodeList ExpressionEndingAt(const Node& product, const DeployedGraph& deployed) {
  NodeList nodes = {&product};
  absl::flat_hash_set<Value> arguments;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes.size() > kMostGeluNodes) return {};
    for (const int slot : deployed.DataSlots(*nodes[i])) {
      const Value input = nodes[i]->input(slot);
      if (HasTrait(*input.node, kElementwise) && deployed.OnlyReaderOf(input) != nullptr) {
        nodes.push_back(input.node);
      } else {
        arguments.insert(input);
      }
    }
  }
  return arguments.size() == 1 ? nodes : NodeList();
}

}  // namespace

Int8Kernel Int8KernelOf(const Node& node) {
  if (node.op() == kCast) {
    const bool keeps_value = IsFloating(node.input_type(0)) && IsFloating(node.output_type());
    return keeps_value ? Int8Kernel::kMoves : Int8Kernel::kNone;
  }
  if (HasTrait(node, kPassesInput | kReshapes) ||
      IsOneOf(node, {kIdentityN,      kTranspose,    kPad,          kPadV2,
                     kMirrorPad,      kSlice,        kStridedSlice, kSplit,
                     kSplitV,         kUnpack,       kTile,         kBroadcastTo,
                     kReverseV2,      kGatherV2,     kGatherNd,     kResourceGather,
                     kMaxPool,        kMax,          kMin,          kResizeNearestNeighbor,
                     kSpaceToBatchND, kSpaceToDepth, kDepthToSpace, kBatchToSpaceND})) {
    return Int8Kernel::kMoves;
  }
  if (IsOneOf(node, {kAvgPool, kResizeBilinear})) return Int8Kernel::kInterpolates;
  if (IsOneOf(node, {kConcatV2, kPack, kMean, kSum, kRelu, kRelu6, kLeakyRelu, kMaximum, kMinimum,
                     kAbs, kExp, kRsqrt, kSquaredDifference, kEinsum, kArgMax, kArgMin})) {
    return Int8Kernel::kRescales;
  }
  if (IsOneOf(node, {kAdd, kAddV2, kBiasAdd, kSub, kMul})) return Int8Kernel::kArithmetic;
  if (IsOneOf(node, {kConv2D, kDepthwiseConv2dNative, kConv2DBackpropInput, kMatMul, kBatchMatMul,
                     kBatchMatMulV2, kBatchMatMulV3})) {
    return Int8Kernel::kLayer;
  }
  if (IsOneOf(node, {kSigmoid, kSoftmax, kTanh, kLogSoftmax})) return Int8Kernel::kFixedRange;
  return Int8Kernel::kNone;
}

std::pair<double, double> FixedRangeOf(const Node& node, int64_t bits) {
  const double step = std::ldexp(1.0, -static_cast<int>(bits));
  if (node.op() == kTanh) return {-1, 1 - (2 * step)};
  if (node.op() == kLogSoftmax) return {-16 * (1 - step), 0};
  return {0, 1 - step};
}

FusedGelus::FusedGelus(const DeployedGraph& deployed) {
  const auto is_core = [](const Node* node) { return IsOneOf(*node, {kErf, kErfc, kPow}); };
  for (const Node* node : deployed.nodes()) {
    if (node->op() != kMul || deployed.DataSlots(*node).size() != 2) continue;
    const NodeList expression = ExpressionEndingAt(*node, deployed);
    if (std::ranges::none_of(expression, is_core)) continue;
    results.insert(node);
    interior.insert(expression.begin() + 1, expression.end());
  }
}

}  // namespace graphfold
