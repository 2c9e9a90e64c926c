#include <vector>

#include "passes/rewrite/identities.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {

// PlaceholderWithDefault(x) => x, unless callers may mean to feed it. With no list of
// inputs to tell, that is every one but a boolean scalar, which is a learning phase.
absl::Status UsePlaceholderDefaults(PassContext& context) {
  const Graph& graph = context.graph();
  if (!graph.Has(Op::kPlaceholderWithDefault)) return absl::OkStatus();
  const Model& model = context.model();
  const std::vector<bool> needed = Ancestry(graph, PinnedNodes(graph));
  for (const Node* node : graph.Nodes()) {
    if (node->op() != Op::kPlaceholderWithDefault || node->opaque()) continue;
    // A collection may well name it so that callers can find and feed it.
    if (node->requested() && model.meta != nullptr) continue;
    const bool is_flag =
        node->output_type() == DType::kBool && (context.shapes().RankOf(node->output()) == 0 ||
                                                context.shapes().RankOf(node->input(0)) == 0);
    // Nobody can feed a node of a function.
    const bool is_visible = context.body() == nullptr;
    if (is_visible && !model.inputs_given && !is_flag) continue;
    if (is_visible && needed[node->id()]) {
      context.Note(absl::StrCat("The placeholder ", Quoted(node->name()),
                                " was taken as its default. To keep it, make it an input."));
    }
    context.rewriter().Begin("use_placeholder_default", *node);
    Forward(*node, node->input(0), node->output_type(), context.rewriter());
  }
  return absl::OkStatus();
}

}  // namespace graphfold
