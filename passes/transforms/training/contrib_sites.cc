#include "passes/transforms/training/contrib_sites.h"

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/batch_norm.h"
#include "passes/analysis/patterns.h"
#include "passes/transforms/affine/layers.h"
#include "passes/transforms/training/fold_plan.h"
#include "passes/transforms/training/node_maker.h"
#include "passes/transforms/training/variables.h"

namespace graphfold {
namespace {

// layer -> [BatchToSpaceND] -> bias -> [residual] -> activation -> [late_residual]
struct Block {
  const Node* layer = nullptr;
  // The sum that ends a bias or a folded batch norm.
  const Node* bias = nullptr;
  const Node* residual = nullptr;
  // The node whose output is quantized as the block's.
  const Node* activation = nullptr;
  const Node* late_residual = nullptr;
};

using Match = std::optional<Block>;
using NodeSet = absl::flat_hash_set<const Node*>;

bool IsRelu(const Node* node) { return IsOneOf(*node, {Op::kRelu, Op::kRelu6}); }

bool IsLayerOp(const Node& node) {
  return IsOneOf(node, {Op::kConv2D, Op::kDepthwiseConv2dNative, Op::kMatMul});
}

// A variable, one that is split into parts, or folded weights.
bool IsTrainable(Value weights) {
  const Node& source = *Behind(weights, {Op::kIdentity, Op::kConcatV2}).node;
  return HasTrait(source, kIsVariable) || source.op() == Op::kReadVariableOp ||
         weights.node->op() == Op::kMul;
}

// Each of these matches backwards from `node`, which is the last of its pattern.
class Matcher {
 public:
  Matcher(const Graph& graph, const ControlFlow& flow, const NodeSet& ignored)
      : graph_(graph), flow_(flow), ignored_(ignored) {}

  Match AtLayer(const Node& node) const {
    const std::optional<Layer> layer = IsLayerOp(node) ? Layer::Of(node) : std::nullopt;
    if (!layer || layer->dtype != DType::kFloat || !IsTrainable(node.input(1)) ||
        flow_.OpenerOf(node) != nullptr || HasFoldedCopy(graph_, *layer) ||
        ignored_.contains(&node)) {
      return std::nullopt;
    }
    return Block{.layer = &node};
  }

  Match AtLateResidual(const Node& node) const {
    if (!IsSum(node)) return std::nullopt;
    Match block = AtActivation(*node.input(1).node);
    if (!block) block = AtActivation(*node.input(0).node);
    if (block) block->late_residual = &node;
    return block;
  }

  // An Identity stands for a linear activation, unless a batch norm is still to come.
  Match AtActivation(const Node& node) const {
    if (!IsRelu(&node) && node.op() != Op::kIdentity) return std::nullopt;
    const NodeList readers = ReadersOf(node.output());
    if (!IsRelu(&node) && readers.size() == 1 && HasTrait(*readers.front(), kBatchNorm)) {
      return std::nullopt;
    }
    const Node& input = *node.input(0).node;
    Match block = AtBiasOrItsIdentity(input);
    if (!block) block = AtResidual(input);
    if (!block) block = AtLayer(input);
    if (block) block->activation = &node;
    return block;
  }

  Match AtLastBias(const Node& node) const {
    Match block = AtBias(node);
    if (block) block->activation = &node;
    return block;
  }

  // The depthwise half of a separable convolution has neither bias nor activation.
  Match AtNextLayer(const Node& node) const {
    Match block = IsLayerOp(node) ? AtEither(node, &Matcher::AtLayerOutput) : std::nullopt;
    if (block) block->activation = block->layer;
    return block;
  }

  using Rule = Match (Matcher::*)(const Node&) const;

 private:
  Match AtEither(const Node& node, Rule rule) const {
    const Match first = (this->*rule)(*node.input(0).node);
    return first ? first : (this->*rule)(*node.input(1).node);
  }

  Match AtLayerOutput(const Node& node) const {
    return AtLayer(node.op() == Op::kBatchToSpaceND ? *node.input(0).node : node);
  }

  Match AtRescaling(const Node& node) const {
    return node.op() == Op::kMul ? AtEither(node, &Matcher::AtLayerOutput) : std::nullopt;
  }

  Match AtCorrection(const Node& node) const {
    return IsSum(node) ? AtEither(node, &Matcher::AtRescaling) : std::nullopt;
  }

  Match AtTrainingFold(const Node& node) const {
    Match block = IsSum(node) ? AtEither(node, &Matcher::AtCorrection) : std::nullopt;
    if (block) block->bias = &node;
    return block;
  }

  Match AtBias(const Node& node) const {
    if (!IsSum(node) && node.op() != Op::kBiasAdd) return std::nullopt;
    Match block = AtEither(node, &Matcher::AtLayerOutput);
    if (!block) return AtTrainingFold(node);
    block->bias = &node;
    return block;
  }

  // A batch norm that forces its updates ends in an Identity.
  Match AtBiasOrItsIdentity(const Node& node) const {
    return node.op() == Op::kIdentity ? AtTrainingFold(*node.input(0).node) : AtBias(node);
  }

  Match AtResidual(const Node& node) const {
    Match block = IsSum(node) ? AtEither(node, &Matcher::AtBiasOrItsIdentity) : std::nullopt;
    if (block) block->residual = &node;
    return block;
  }

  const Graph& graph_;
  const ControlFlow& flow_;
  const NodeSet& ignored_;
};

void AddSites(const Block& block, std::vector<QuantizerSite>& sites) {
  const absl::string_view scope = ScopeOf(block.layer->name());
  sites.push_back({.scope = InScope(scope, "weights_quant"),
                   .value = block.layer->input(1),
                   .range = QuantizerSite::Range::kStoredExtremes,
                   .reader = Link{block.layer, 1},
                   .is_weights = true});
  sites.push_back(
      {.scope = InScope(block.residual != nullptr ? ScopeOf(scope) : scope, "act_quant"),
       .value = block.activation->output(),
       .min = 0});
  if (block.residual != nullptr) {
    sites.push_back({InScope(scope, "conv_quant"), block.bias->output()});
  }
  if (const Node* sum = block.late_residual;
      sum != nullptr && std::ranges::none_of(ReadersOf(sum->output()), IsRelu)) {
    sites.push_back({InScope(ScopeOf(sum->name()), "post_activation_bypass_quant"), sum->output()});
  }
}

// An unused copy keeps its quantizers if a later layer takes its names from them: one in the same
// scope, or with the same read of the weights.
NodeSet IgnoredLayers(const Graph& graph, const NodeList& nodes, const SkipList& skipped) {
  const std::vector<bool> unused = UnusedCopies(graph);
  NodeSet ignored;
  NodeSet later_reads;
  absl::flat_hash_set<absl::string_view> later_scopes;
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    const Node& node = **each;
    if (!IsLayerOp(node)) continue;
    const bool decides_names =
        later_reads.contains(node.input(1).node) || later_scopes.contains(ScopeOf(node.name()));
    if (skipped.Contains(node) || (unused[node.id()] && !decides_names)) {
      ignored.insert(&node);
    } else {
      later_reads.insert(node.input(1).node);
      later_scopes.insert(ScopeOf(node.name()));
    }
  }
  return ignored;
}

}  // namespace

LayerSites FindLayerSites(const Graph& graph, const ControlFlow& flow, const SkipList& skipped) {
  // The order in which a model made its nodes is the same for training and evaluation.
  NodeList nodes = graph.Nodes();
  std::ranges::sort(nodes, {}, &Node::id);
  const NodeSet ignored = IgnoredLayers(graph, nodes, skipped);
  const Matcher matcher(graph, flow, ignored);
  LayerSites found;
  NodeSet matched;
  // The longest pattern that fits a layer wins.
  for (const Matcher::Rule rule : {&Matcher::AtLateResidual, &Matcher::AtActivation,
                                   &Matcher::AtLastBias, &Matcher::AtNextLayer}) {
    for (const Node* node : nodes) {
      const Match block = flow.OpenerOf(*node) == nullptr ? (matcher.*rule)(*node) : std::nullopt;
      if (block && matched.insert(block->layer).second) AddSites(*block, found.sites);
    }
  }
  for (const Node* node : nodes) {
    if (!matched.contains(node) && matcher.AtLayer(*node)) found.passed_over.push_back(node);
  }
  return found;
}

bool IsQuantizedArithmetic(const Node& node) {
  if ((!IsSum(node) && node.op() != Op::kMul) || node.output_type() != DType::kFloat) return false;
  if (node.uses().size() == 1 && IsRelu(node.uses().front().node)) return false;
  return IsQuantized(node.input(0)) || IsQuantized(node.input(1));
}

}  // namespace graphfold
