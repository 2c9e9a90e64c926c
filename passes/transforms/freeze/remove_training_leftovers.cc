#include <algorithm>
#include <vector>

#include "passes/rewrite/pass_context.h"
#include "passes/transforms/freeze/value_reads.h"

// Freezing turns variables into Consts, but may leave the ops that took them as
// variables. TensorFlow cannot import such a graph.
namespace graphfold {
namespace {

bool UpdatesConstant(const Node& node) {
  return HasTrait(node, kUpdatesVariable) && GetsValueForVariable(node, 0);
}

// Marks, by id, the nodes whose values go into another that is pinned.
std::vector<bool> ValuesInUse(const Graph& graph) {
  std::vector<bool> in_use(graph.id_limit());
  NodeList pending = PinnedNodes(graph);
  std::erase_if(pending, [](const Node* node) {
    return HasTrait(*node, kUpdatesVariable) && node->input_is_ref(0);
  });
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    for (const Input& input : node.inputs()) {
      if (!in_use[input.node->id()]) pending.push_back(input.node);
      in_use[input.node->id()] = true;
    }
  }
  return in_use;
}

// What waits for the update must stay in its branch and frame, so an Identity takes its place.
void DropUpdate(const Node& update, PassContext& context) {
  const ControlFlow& flow = context.control_flow();
  const bool value_has_branch = flow.HasGuard(*update.input(1).node, kInControlFlow) &&
                                !flow.HasGuard(*update.input(0).node, kInControlFlow);
  const Value kept = update.input(value_has_branch ? 1 : 0);
  context.rewriter().Redefine(update, Typed(Op::kIdentity, update.input(0).dtype(), {kept}));
}

}  // namespace

absl::Status RemoveTrainingLeftovers(PassContext& context) {
  const Graph& graph = context.graph();
  if (!MayGetValuesForVariables(graph)) return absl::OkStatus();
  GF_RETURN_IF_ERROR(ReadValuesInPlaceOfVariables(context));
  if (!HasTrait(graph, kUpdatesVariable)) return absl::OkStatus();
  const std::vector<bool> in_use = ValuesInUse(graph);
  NodeList updates = graph.ProducersFirst();
  std::erase_if(updates, [](const Node* node) { return !UpdatesConstant(*node); });
  for (const Node* update : updates) {
    // One whose result is in use cannot be repaired, and the pipeline's end refuses the graph.
    if (update->erased() || in_use[update->id()]) continue;
    context.rewriter().Begin("drop_update_of_constant", *update);
    DropUpdate(*update, context);
    context.rewriter().EraseOrphans();
  }
  return absl::OkStatus();
}

}  // namespace graphfold
