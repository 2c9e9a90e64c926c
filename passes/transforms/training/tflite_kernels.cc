#include "passes/transforms/training/tflite_kernels.h"

#include <algorithm>
#include <cmath>

#include "passes/analysis/patterns.h"

namespace graphfold {
namespace {

using enum Op;

// The form with Tanh has eight.
constexpr size_t kMostGeluNodes = 10;
// The first BERT hides a score by adding -10000, and later models add more.
constexpr double kLeastMask = 1e4;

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

bool HasCurveOfGelu(const NodeList& expression) {
  const auto has = [&](Op op) { return std::ranges::count(expression, op, &Node::op) > 0; };
  return has(kErf) || has(kErfc) || (has(kTanh) && has(kPow));
}

bool HasPoleAtZero(Link use) {
  if (HasTrait(*use.node, kDivides)) return use.slot == 1;
  return IsOneOf(*use.node, {kRsqrt, kSqrt, kLog, kReciprocal});
}

// Whether `node` makes or passes on a small positive value. A bias or a Relu ends a layer instead.
bool MayLeadToPole(const Node& node, Shapes& shapes) {
  if (IsSum(node)) return shapes.RankOf(node.input(0)) == 0 || shapes.RankOf(node.input(1)) == 0;
  if (node.op() == kMul) return Value(node.input(0)) == Value(node.input(1));
  return Int8KernelOf(node) == Int8Kernel::kMoves ||
         IsOneOf(node, {kMaximum, kMinimum, kMean, kSum, kSquaredDifference, kAbs, kExp, kSigmoid,
                        kSoftmax});
}

bool MayCarryMask(const Node& node) {
  return IsFloating(node.output_type()) &&
         (HasTrait(node, kElementwise | kChooses) || node.op() == kFill ||
          Int8KernelOf(node) == Int8Kernel::kMoves);
}

bool HoldsHugeNumber(const Node& node, Constants& constants) {
  const std::optional<Tensor> tensor =
      node.op() == kConst ? constants.TensorOf(node.output()) : std::nullopt;
  if (!tensor || !IsFloating(tensor->dtype())) return false;
  for (int64_t i = 0; i < tensor->size(); ++i) {
    if (std::fabs(tensor->DoubleAt(i)) >= kLeastMask) return true;
  }
  return false;
}

// Each Rsqrt, its products with parameters, and the products of those with activations.
absl::flat_hash_set<const Node*> InverseRootsAndProducts(const DeployedGraph& deployed) {
  absl::flat_hash_set<const Node*> roots;
  absl::flat_hash_set<const Node*> found;
  const auto is_root = [&](const Input& input) { return roots.contains(input.node); };
  for (const Node* node : deployed.nodes()) {
    const bool is_product = node->op() == kMul && std::ranges::any_of(node->inputs(), is_root);
    if (node->op() != kRsqrt && !is_product) continue;
    found.insert(node);
    if (deployed.DataSlots(*node).size() == 1) roots.insert(node);
  }
  return found;
}

}  // namespace

Int8Kernel Int8KernelOf(const Node& node) {
  if (node.op() == kCast) {
    const bool keeps_value = IsFloating(node.input_type(0)) && IsFloating(node.output_type());
    return keeps_value ? Int8Kernel::kMoves : Int8Kernel::kNone;
  }
  if (HasTrait(node, kPassesInput | kReshapes)) return Int8Kernel::kMoves;
  if (IsOneOf(node, {kIdentityN, kTranspose, kPad, kMirrorPad, kSlice, kStridedSlice, kSplit,
                     kSplitV, kUnpack, kTile, kBroadcastTo, kReverseV2}) ||
      IsOneOf(node,
              {kGatherV2, kGatherNd, kResourceGather, kMaxPool, kMax, kMin, kResizeNearestNeighbor,
               kSpaceToBatchND, kSpaceToDepth, kDepthToSpace, kBatchToSpaceND})) {
    return Int8Kernel::kMoves;
  }
  if (IsOneOf(node, {kAvgPool, kResizeBilinear})) return Int8Kernel::kInterpolates;
  if (IsOneOf(node,
              {kConcatV2, kPack, kPadV2, kMean, kSum, kRelu, kRelu6, kLeakyRelu, kMaximum, kMinimum,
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

absl::flat_hash_set<const Node*> NodesNearPoles(const DeployedGraph& deployed, Shapes& shapes) {
  absl::flat_hash_set<const Node*> found;
  const auto leads_to_pole = [&](Link use) {
    return HasPoleAtZero(use) || found.contains(use.node);
  };
  for (auto each = deployed.nodes().rbegin(); each != deployed.nodes().rend(); ++each) {
    const Node& node = **each;
    const std::vector<Link> uses = deployed.UsesOf(node.output());
    const bool is_before_pole = !uses.empty() && std::ranges::all_of(uses, leads_to_pole) &&
                                !deployed.IsOutput(node.output()) && MayLeadToPole(node, shapes);
    if (is_before_pole) found.insert(&node);
  }
  found.merge(InverseRootsAndProducts(deployed));
  return found;
}

absl::flat_hash_set<const Node*> NodesWithMaskedScores(const Graph& graph, Constants& constants) {
  const NodeList nodes = graph.ProducersFirst();
  const auto is_softmax = [](const Node& node) { return IsOneOf(node, {kSoftmax, kLogSoftmax}); };
  // The softmaxes, and all whose values get into their scores without passing a layer.
  absl::flat_hash_set<const Node*> scoring;
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    const Node& node = **each;
    if (is_softmax(node)) scoring.insert(&node);
    if (!is_softmax(node) && !(scoring.contains(&node) && MayCarryMask(node))) continue;
    for (const Input& input : node.inputs()) scoring.insert(input.node);
  }
  absl::flat_hash_set<const Node*> found;
  const auto is_masked = [&](const Input& input) {
    return found.contains(input.node) && !is_softmax(*input.node);
  };
  for (const Node* node : nodes) {
    if (!scoring.contains(node)) continue;
    const bool hands_mask_on = (is_softmax(*node) || MayCarryMask(*node)) &&
                               std::ranges::any_of(node->inputs(), is_masked);
    if (hands_mask_on || HoldsHugeNumber(*node, constants)) found.insert(node);
  }
  return found;
}

FusedGelus::FusedGelus(const DeployedGraph& deployed) {
  for (const Node* node : deployed.nodes()) {
    if (node->op() != kMul || deployed.DataSlots(*node).size() != 2) continue;
    const NodeList expression = ExpressionEndingAt(*node, deployed);
    if (!HasCurveOfGelu(expression)) continue;
    results.insert(node);
    interior.insert(expression.begin() + 1, expression.end());
  }
}

}  // namespace graphfold
