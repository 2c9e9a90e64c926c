#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/identities.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/simplify/known_values.h"
#include "passes/transforms/simplify/pruning.h"

namespace graphfold {
namespace {

// How much of an expression is searched for weights that would be stored twice.
constexpr size_t kMostSourcesSearched = 64;

// The nodes that read nothing but Consts and one another, producers first.
NodeList NodesBehindConstsAlone(const Graph& graph) {
  NodeList nodes;
  std::vector<bool> is_listed(graph.id_limit());
  const auto may_be_constant = [&](const Input& input) {
    return input.node->op() == Op::kConst || is_listed[input.node->id()];
  };
  for (const Node* node : graph.ProducersFirst()) {
    if (node->inputs().empty() || !std::ranges::all_of(node->inputs(), may_be_constant)) continue;
    is_listed[node->id()] = true;
    nodes.push_back(node);
  }
  return nodes;
}

class ConstantFolder {
 public:
  explicit ConstantFolder(PassContext& context)
      : context_(context), constants_(context.constants()) {}

  absl::Status Run() {
    NodeList candidates = NodesBehindConstsAlone(context_.graph());
    // Readers can share a Const, where a copy for each would grow the model. Going forward,
    // each reader is moved once.
    for (const Node* node : candidates) {
      if (node->op() != Op::kIdentity || !IsCandidate(*node)) continue;
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      if (node->input(0).node->op() == Op::kConst) Bypass(*node);
    }
    // From the outputs back, so that only the last value of each expression is stored.
    std::ranges::reverse(candidates);
    for (const Node* node : candidates) {
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      if (IsCandidate(*node) && !(node->op() == Op::kIdentity && Bypass(*node))) Fold(*node);
    }
    return context_.CheckLimits();
  }

 private:
  bool IsCandidate(const Node& node) {
    return !node.erased() && node.op() != Op::kConst &&
           (!node.uses().empty() || node.requested()) && constants_.IsConstant(node.output());
  }

  bool Bypass(const Node& identity) {
    context_.rewriter().Begin("fold_constant", identity);
    if (!BypassIdentity(identity, context_.rewriter())) return false;
    context_.rewriter().EraseOrphans();
    return true;
  }

  void Fold(const Node& node) {
    const ConstantFacts first = *constants_.Describe(node.output());
    const int outputs = *node.output_count();
    size_t bytes = 0;
    for (int port = 0; port < outputs; ++port)
      bytes += constants_.Describe(node.output(port))->stored_bytes;
    const bool is_large = bytes > kSmallConstantBytes;
    if (is_large && (bytes > first.source_bytes || SourcesStay(node))) return;

    Rewriter& rewriter = context_.rewriter();
    rewriter.Begin("fold_constant", node);
    const bool may_share = is_large && outputs == 1 && !node.pinned() && first.anchors.empty();
    if (const Node* twin = may_share ? TwinOf(node) : nullptr) {
      Forward(node, twin->output(), first.dtype, rewriter);
      return rewriter.EraseOrphans();
    }
    std::vector<StoredTensor> values;
    for (int port = 0; port < outputs; ++port) {
      const std::optional<ConstantValue> value = constants_.Find(node.output(port));
      if (!value) return;
      values.push_back(value->stored);
    }
    ReplaceWithConstants(node, values, first.anchors, rewriter);
    rewriter.EraseOrphans();
  }

  // Whether large values behind `node` are also read as they are, so that folding
  // would store them twice.
  bool SourcesStay(const Node& node) {
    NodeList sources = {&node};
    for (size_t i = 0; i < sources.size() && i < kMostSourcesSearched; ++i) {
      for (const Input& input : sources[i]->inputs()) {
        const std::optional<ConstantFacts> source = constants_.Describe(input);
        if (!source || source->stored_bytes <= kSmallConstantBytes) continue;
        if (input.node->pinned() || HasVaryingReader(*input.node)) return true;
        sources.push_back(input.node);
      }
    }
    return false;
  }

  // The answer is kept, since thousands of expressions may start from one weight.
  bool HasVaryingReader(const Node& source) {
    const auto [entry, is_new] = has_varying_reader_.try_emplace(&source);
    if (is_new) {
      entry->second = std::ranges::any_of(source.uses(), [&](const Link& use) {
        return !constants_.IsConstant(use.node->output());
      });
    }
    return entry->second;
  }

  // An earlier Const with the value of `node`; without one, `node` is the next such Const. An
  // unrolled loop computes the same large value once for each turn.
  const Node* TwinOf(const Node& node) {
    const Node*& twin = by_number_[constants_.NumberOf(node.output())];
    if (twin == nullptr) twin = FirstWithContentOf(node);
    return twin != &node && !twin->erased() && twin->device() == node.device() ? twin : nullptr;
  }

  const Node* FirstWithContentOf(const Node& node) {
    const std::optional<ConstantValue> value = constants_.Find(node.output());
    if (!value || !value->stored.is_loaded()) return &node;
    const Tensor tensor = *constants_.Load(*value);
    const auto entry = by_content_.try_emplace(tensor.bytes().view(), Stored{&node, tensor}).first;
    const auto& [first, held] = entry->second;
    return held.dtype() == tensor.dtype() && held.shape() == tensor.shape() ? first : &node;
  }

  struct Stored {
    const Node* node;
    Tensor tensor;
  };

  PassContext& context_;
  Constants& constants_;
  absl::flat_hash_map<const Node*, bool> has_varying_reader_;
  absl::flat_hash_map<ValueNumber, const Node*> by_number_;
  absl::flat_hash_map<absl::string_view, Stored> by_content_;
};

}  // namespace

absl::Status FoldConstants(PassContext& context) {
  const Graph& graph = context.graph();
  DropUnneededNodes(context);
  GF_RETURN_IF_ERROR(FoldKnownSizes(context));
  GF_RETURN_IF_ERROR(ConstantFolder(context).Run());
  if (context.arguments().Bool("clear_output_shapes") == true) {
    context.rewriter().Begin("clear_output_shapes");
    for (const Node* node : graph.Nodes()) context.rewriter().RemoveAttr(*node, "_output_shapes");
  }
  return absl::OkStatus();
}

}  // namespace graphfold
