#include "passes/analysis/pruning.h"

#include <algorithm>
#include <utility>

#include "graphfold/tf/meta_graph.pb.h"
#include "passes/io/function_def.h"

namespace graphfold {
namespace {

bool FillsTable(Op op) {
  using enum Op;
  constexpr Op kFillers[] = {kInitializeTable,
                             kInitializeTableV2,
                             kInitializeTableFromTextFile,
                             kInitializeTableFromTextFileV2,
                             kLookupTableImport,
                             kLookupTableImportV2};
  return std::ranges::count(kFillers, op) > 0;
}

// Without a loop, each unneeded node leads to a sink.
bool MayHaveUnneededNodes(const Graph& graph) {
  return graph.HasAny(IsNextIteration) || std::ranges::any_of(graph.Nodes(), [](const Node* node) {
           return node->is_sink() && !node->pinned();
         });
}

}  // namespace

void DropUnneededNodes(PassContext& context) {
  const Graph& graph = context.graph();
  if (!MayHaveUnneededNodes(graph)) return;
  const std::vector<bool> needed = Ancestry(graph, PinnedNodes(graph));
  NodeList unneeded = graph.Nodes();
  std::erase_if(unneeded, [&](const Node* node) { return needed[node->id()]; });
  for (const Node* node : unneeded) {
    // A SavedModel restores its tables in a way of its own.
    if (FillsTable(node->op()) && needed[node->input(0).node->id()] &&
        context.model().saved == nullptr) {
      context.Note(absl::StrCat("The table ", Quoted(node->input(0).node->name()),
                                " lost its initializer ", Quoted(node->name()),
                                ", which no output needs. To keep it, make it an output."));
    }
  }
  context.rewriter().Begin("remove_unused_nodes");
  context.rewriter().Erase(unneeded);
}

void DropRepeatedControls(PassContext& context) {
  if (!context.graph().HasControlEdges()) return;
  context.rewriter().Begin("remove_idle_control_edges");
  for (const Node* node : context.graph().Nodes()) {
    if (node->op() != Op::kBiasAdd || node->controls().empty()) continue;
    const Node& conv = *node->input(0).node;
    if (conv.op() != Op::kConv2D || conv.fed()) continue;
    for (const Node* source : NodesOf(conv.controls()))
      context.rewriter().RemoveControl(*node, *source);
  }
}

void DropUnneededFunctions(PassContext& context) {
  const Library& library = context.graph().library();
  // An object graph names functions in a form that graphfold only carries.
  const tf::MetaGraphDef* meta = context.model().meta.get();
  if (library.functions().empty() || (meta != nullptr && !meta->object_graph_def().empty())) return;
  Library needed = NeededFunctions(context.graph());
  if (needed.functions().size() == library.functions().size()) return;
  context.rewriter().Begin("remove_unused_functions");
  context.rewriter().SetLibrary(std::move(needed));
}

}  // namespace graphfold
