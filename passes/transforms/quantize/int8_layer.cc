#include "passes/transforms/quantize/int8_layer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/patterns.h"
#include "passes/transforms/affine/layers.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

// An average of more values is much smaller than they are, and their steps are too coarse for it.
constexpr int64_t kLargestAverage = 16;
// How far the search for the readers of a summand goes.
constexpr size_t kMostAncestors = 256;

bool IsPlain(const Node& node) { return !node.opaque() && node.controls().empty(); }

// The one node that reads `node`, if a fused op may do the work of both; or null.
const Node* NextOf(const Node& node) {
  if (!HasOneReader(node) || !node.control_users().empty()) return nullptr;
  const Node* next = node.uses().front().node;
  return IsPlain(*next) ? next : nullptr;
}

bool IsClamp(const Node* node) {
  return node != nullptr && IsOneOf(*node, {Op::kRelu, Op::kRelu6});
}

std::optional<Tensor> FreeConstant(Value value, Constants& constants) {
  const std::optional<ConstantValue> constant = constants.Find(value);
  return constant && constant->anchors.empty() ? constants.Load(*constant) : std::nullopt;
}

bool AreFinite(const Tensor& floats) {
  bool finite = true;
  for (int64_t i = 0; i < floats.size(); ++i) finite &= std::isfinite(floats.Get<float>(i));
  return finite;
}

// A depthwise op's padding must give the shape that SAME does, whatever the size of the picture.
bool MayPadItself(const Int8Layer& layer, absl::Span<const int64_t> padding) {
  if (layer.node->op() != Op::kDepthwiseConv2dNative) return true;
  const absl::Span<const int64_t> dilations = layer.node->IntsAttr("dilations");
  const auto fills_window = [&](size_t axis) {
    const int64_t dilation = axis < dilations.size() ? dilations[axis] : 1;
    const int64_t reach = MultiplySizes(layer.weights->shape()[axis - 1] - 1, dilation);
    return AddSizes(padding[2 * axis], padding[2 * axis + 1]) == reach;
  };
  return padding.size() == 8 && fills_window(1) && fills_window(2);
}

void TakePadding(Int8Layer& layer, Constants& constants) {
  const Node& node = *layer.node;
  if (node.StringAttr("padding") == "EXPLICIT") {
    const absl::Span<const int64_t> listed = node.IntsAttr("explicit_paddings");
    layer.padding.assign(listed.begin(), listed.end());
  }
  const Node* pad = NodeOf(layer.input, Op::kPad);
  if (node.StringAttr("padding") != "VALID" || pad == nullptr || !IsPlain(*pad)) return;
  const std::optional<Tensor> constant = FreeConstant(pad->input(1), constants);
  const std::optional<Ints> edges = constant ? constant->Ints() : std::nullopt;
  if (NextOf(*pad) != &node || !edges || edges->size() != 8 || std::ranges::min(*edges) < 0) return;
  if (std::max({(*edges)[0], (*edges)[1], (*edges)[6], (*edges)[7]}) > 0) return;
  if (!MayPadItself(layer, *edges)) return;
  layer.padding = *edges;
  layer.input = pad->input(0);
}

void TakeBias(Int8Layer& layer, Constants& constants) {
  const Node* next = NextOf(*layer.last);
  if (next == nullptr || HasChannelsFirst(*next)) return;
  if (next->op() != Op::kBiasAdd && !IsSum(*next)) return;
  const bool is_first = next->input(0) == layer.output();
  const std::optional<Tensor> bias = FreeConstant(next->input(is_first ? 1 : 0), constants);
  if (!bias || bias->shape() != Shape{std::ssize(layer.bias)} || !AreFinite(*bias)) return;
  layer.bias = *bias->Doubles();
  layer.bias_add = layer.last = next;
}

// TensorFlow's op writes its result over the summand, so all other readers must have run.
bool IsLastToRead(const Int8Layer& layer) {
  if (layer.summand == layer.input || layer.summand.node->requested()) return false;
  absl::flat_hash_set<const Node*> unseen;
  for (const Node* reader : ReadersOf(layer.summand)) unseen.insert(reader);
  unseen.erase(layer.sum);
  absl::flat_hash_set<const Node*> seen = {layer.summand.node};
  NodeList ancestors = {layer.input.node};
  for (size_t i = 0; i < std::min(ancestors.size(), kMostAncestors) && !unseen.empty(); ++i) {
    unseen.erase(ancestors[i]);
    for (const Input& input : ancestors[i]->inputs()) {
      if (seen.insert(input.node).second) ancestors.push_back(input.node);
    }
  }
  return unseen.empty();
}

void TakeSum(Int8Layer& layer, absl::FunctionRef<bool(const Int8Layer&)> may_take_sum,
             PassContext& context) {
  const Node* sum = NextOf(*layer.last);
  if (sum == nullptr || !IsSum(*sum) || !IsClamp(NextOf(*sum))) return;
  Int8Layer summing = layer;
  summing.sum = summing.last = sum;
  summing.summand = sum->input(sum->input(0) == layer.output() ? 1 : 0);
  // The op does not broadcast, and checks nothing. Either of two open sizes may turn out to be 1.
  Shapes& shapes = context.shapes();
  if (!SymbolicallyEqual(shapes.Of(sum->input(0)), shapes.Of(sum->input(1)))) return;
  if (IsLastToRead(summing) && may_take_sum(summing)) layer = std::move(summing);
}

void TakeClamps(Int8Layer& layer) {
  for (const Node* next = NextOf(*layer.last); IsClamp(next); next = NextOf(*next)) {
    layer.ceiling = next->op() == Op::kRelu6 || layer.ceiling == 6 ? 6 : Interval().low;
    layer.last = next;
  }
}

OrRefusal<Int8Layer> MatchPool(const Node& node) {
  const absl::Span<const int64_t> window = node.IntsAttr("ksize");
  if (window.size() != 4 || window[0] != 1 || window[3] != 1 ||
      node.StringAttr("padding") == "EXPLICIT") {
    return Because("TensorFlow has no int8 pool with such a window");
  }
  if (node.op() == Op::kAvgPool && window[1] * window[2] > kLargestAverage)
    return Because("its averages are too fine for the steps of its input");
  return Int8Layer{.node = &node, .last = &node, .input = node.input(0)};
}

}  // namespace

OrRefusal<Int8Layer> MatchInt8Layer(const Node& node,
                                    absl::FunctionRef<bool(const Int8Layer&)> may_take_sum,
                                    PassContext& context) {
  using enum Op;
  if (!IsOneOf(node, {kConv2D, kDepthwiseConv2dNative, kMatMul, kMaxPool, kAvgPool}))
    return Because("TensorFlow has no such int8 op");
  if (node.output_type() != DType::kFloat) return Because("it does not compute in float");
  if (HasChannelsFirst(node)) return Because("its channels come first");
  if (!IsPlain(node) || context.control_flow().HasGuard(node, kInControlFlow))
    return Because("it is fed, waits for another node, or lies in a branch or loop");
  if (IsOneOf(node, {kMaxPool, kAvgPool})) return MatchPool(node);

  Int8Layer layer = {.node = &node, .last = &node, .input = node.input(0)};
  layer.weights = FreeConstant(node.input(1), context.constants());
  if (!layer.weights) return Because("its weights are not constant");
  const std::optional<Layer> view = Layer::Of(node);
  if (!view || view->weights_transposed || view->input_channel_axis != -1)
    return Because("its operands are transposed");
  const std::optional<int64_t> channels = view->OutputChannels(layer.weights->shape());
  if (!channels || layer.weights->size() == 0 || !AreFinite(*layer.weights))
    return Because("its weights are malformed or not finite");
  layer.bias.resize(*channels);
  TakePadding(layer, context.constants());
  if (!layer.padding.empty() && !MayPadItself(layer, layer.padding))
    return Because("TensorFlow infers a wrong shape for an int8 depthwise op with such padding");
  TakeBias(layer, context.constants());
  if (node.op() == kConv2D) TakeSum(layer, may_take_sum, context);
  TakeClamps(layer);
  return layer;
}

}  // namespace graphfold
