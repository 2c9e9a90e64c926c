#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/analysis/known_values.h"
#include "passes/analysis/pass_context.h"
#include "passes/analysis/pruning.h"
#include "passes/base/status_macros.h"
#include "passes/graph/identities.h"

namespace graphfold {
namespace {

// A result of this size is always worth storing.
constexpr size_t kSmallResult = 4096;
// How much of an expression is searched for weights that would be stored twice.
constexpr size_t kMostSourcesSearched = 64;

class ConstantFolder {
 public:
  explicit ConstantFolder(PassContext& context)
      : context_(context), constants_(context.constants()) {}

  // From the outputs back, so that only the last value of each expression is stored.
  absl::Status Run() {
    for (const Node* node : context_.graph().ConsumersFirst()) {
      if (node->erased() || node->op() == Op::kConst ||
          (node->uses().empty() && !node->requested()))
        continue;
      GF_RETURN_IF_ERROR(context_.CheckCancelled());
      if (constants_.IsConstant(node->output())) Fold(*node);
    }
    return context_.CheckCancelled();
  }

 private:
  void Fold(const Node& node) {
    Rewriter& rewriter = context_.rewriter();
    rewriter.Begin("fold_constant", node);
    // Readers can share a Const, where a copy for each would grow the model.
    if (node.op() == Op::kIdentity && BypassIdentity(node, rewriter))
      return rewriter.EraseOrphans();
    const ConstantValue first = *constants_.Find(node.output());
    std::vector<StoredTensor> values;
    size_t bytes = 0;
    for (int port = 0; port < *node.output_count(); ++port) {
      bytes += values.emplace_back(constants_.Find(node.output(port))->stored).stored_bytes();
    }
    if (bytes > kSmallResult && (bytes > first.source_bytes || SourcesStay(node))) return;
    if (const Node* twin =
            bytes > kSmallResult && values.size() == 1 ? TwinOf(node, first) : nullptr) {
      Forward(node, twin->output(), first.stored.dtype(), rewriter);
    } else {
      ReplaceWithConstants(node, values, first.anchors, rewriter);
    }
    rewriter.EraseOrphans();
  }

  // Whether large values behind `node` are also read as they are, so that folding
  // would store them twice.
  bool SourcesStay(const Node& node) {
    NodeList sources = {&node};
    for (size_t i = 0; i < sources.size() && i < kMostSourcesSearched; ++i) {
      for (const Input& input : sources[i]->inputs()) {
        const std::optional<ConstantValue> source = constants_.Find(input);
        if (!source || source->stored.stored_bytes() <= kSmallResult) continue;
        const auto varies = [&](const Link& use) {
          return !constants_.IsConstant(use.node->output());
        };
        if (input.node->pinned() || std::ranges::any_of(input.node->uses(), varies)) return true;
        sources.push_back(input.node);
      }
    }
    return false;
  }

  // An unrolled loop computes the same large value once for each turn.
  const Node* TwinOf(const Node& node, const ConstantValue& value) {
    const std::optional<Tensor> tensor =
        value.stored.is_loaded() ? constants_.Load(value) : std::nullopt;
    if (!tensor || node.pinned() || !value.anchors.empty()) return nullptr;
    const auto [entry, is_new] =
        stored_.try_emplace(tensor->bytes().view(), Stored{&node, *tensor});
    const auto& [twin, held] = entry->second;
    const bool alike = held.dtype() == tensor->dtype() && held.shape() == tensor->shape();
    return !is_new && alike && !twin->erased() && twin->device() == node.device() ? twin : nullptr;
  }

  struct Stored {
    const Node* node;
    Tensor tensor;
  };

  PassContext& context_;
  Constants& constants_;
  absl::flat_hash_map<absl::string_view, Stored> stored_;
};

}  // namespace

absl::Status FoldConstants(PassContext& context) {
  const Graph& graph = context.graph();
  DropUnneededNodes(context);
  GF_RETURN_IF_ERROR(FoldKnownSizes(context.constants(), context.shapes(), context));
  GF_RETURN_IF_ERROR(ConstantFolder(context).Run());
  if (context.arguments().Bool("clear_output_shapes") == true) {
    context.rewriter().Begin("clear_output_shapes");
    for (const Node* node : graph.Nodes()) context.rewriter().RemoveAttr(*node, "_output_shapes");
  }
  return absl::OkStatus();
}

}  // namespace graphfold
