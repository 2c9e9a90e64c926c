#include "passes/transforms/simplify/pruning.h"

#include <algorithm>
#include <utility>

#include "graphfold/tf/meta_graph.pb.h"
#include "passes/io/graph_def/function_summary.h"

namespace graphfold {
namespace {

// Without a loop, each unneeded node leads to a sink.
bool MayHaveUnneededNodes(const Graph& graph) {
  return graph.Has(Op::kNextIteration) || graph.Has(Op::kRefNextIteration) ||
         std::ranges::any_of(graph.Nodes(), [](const Node* node) {
           return node->is_sink() && !node->fed() && !node->requested();
         });
}

}  // namespace

void DropUnneededNodes(PassContext& context) {
  const Graph& graph = context.graph();
  if (!MayHaveUnneededNodes(graph)) return;
  const std::vector<bool> needed = Ancestry(graph, PinnedNodes(graph));
  NodeList unneeded = graph.Nodes();
  std::erase_if(unneeded, [&](const Node* node) { return needed[node->id()]; });
  context.rewriter().Begin("remove_unused_nodes");
  context.rewriter().Erase(unneeded);
}

void DropUnneededFunctions(PassContext& context) {
  // A MetaGraph that is not read for serving keeps all its objects, and so their functions.
  const tf::MetaGraphDef* meta = context.model().meta.get();
  if (meta != nullptr && meta->has_object_graph_def()) return;
  context.rewriter().Begin("remove_unused_functions");
  if (DropUnreachableFunctions(context.model())) context.rewriter().CountModuleEdit();
}

}  // namespace graphfold
