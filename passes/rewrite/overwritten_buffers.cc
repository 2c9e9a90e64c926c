#include "passes/rewrite/overwritten_buffers.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

bool MayAlias(const Node& node) {
  return node.op() == Op::kNotInTable || HasTrait(node, kMayAlias);
}

// The nodes that write into an input, or call a function that may.
NodeList Writers(const Graph& graph, bool calls_may_write) {
  if (!calls_may_write && !HasTrait(graph, kWritesInput)) return {};
  NodeList writers = graph.Nodes();
  std::erase_if(writers, [&](const Node* node) {
    const bool is_call = node->op() == Op::kNotInTable || HasTrait(*node, kCallsFunctions);
    return !HasTrait(*node, kWritesInput) && !(calls_may_write && is_call);
  });
  return writers;
}

// TensorFlow folds constants too. So what keeps a buffer from being one to it must stay, such as
// the Shape in Fill(Shape(x), 0).
void MarkWhatHidesConstants(NodeList worklist, Graph& graph) {
  std::vector<bool> is_settled(graph.id_limit());
  for (const Node* node : graph.ProducersFirst()) {
    const auto varies = [&](const Input& input) {
      return input.node->op() != Op::kConst && is_settled[input.node->id()];
    };
    is_settled[node->id()] =
        node->fed() || node->op() == Op::kConst ||
        (!HasTrait(*node, kMeasuresShape) && std::ranges::any_of(node->inputs(), varies));
  }
  while (!worklist.empty()) {
    const Node& node = *worklist.back();
    worklist.pop_back();
    if (is_settled[node.id()]) continue;
    is_settled[node.id()] = true;
    graph.MarkOverwritten(node);
    for (const Input& input : node.inputs()) worklist.push_back(input.node);
  }
}

}  // namespace

void MarkReadersOfReferences(Graph& graph) {
  if (!graph.Has(Op::kVariable) && !graph.Has(Op::kVariableV2)) return;
  std::vector<bool> may_hold_buffer(graph.id_limit());
  const auto is_buffer = [&](const Input& input) {
    return may_hold_buffer[input.node->id()] || input.node->output_is_ref(input.port);
  };
  for (const Node* node : graph.ProducersFirst()) {
    if (std::ranges::none_of(node->inputs(), is_buffer)) continue;
    graph.MarkOverwritten(*node);
    may_hold_buffer[node->id()] = MayAlias(*node);
  }
}

void MarkOverwrittenBuffers(Graph& graph, bool calls_may_write) {
  graph.ClearOverwritten();
  NodeList worklist = Writers(graph, calls_may_write);
  absl::flat_hash_set<const Node*> holders(worklist.begin(), worklist.end());
  const auto add_holder = [&](const Node* node) {
    const bool is_new = holders.insert(node).second;
    if (is_new) worklist.push_back(node);
  };
  while (!worklist.empty()) {
    const Node& node = *worklist.back();
    worklist.pop_back();
    graph.MarkOverwritten(node);
    const int aliased = HasTrait(node, kWritesInput) ? 1 : MayAlias(node) ? node.input_count() : 0;
    for (const Input& input : node.inputs().first(aliased)) {
      // Sizes, axes and predicates are of another type than the buffer.
      const bool has_its_type = input.node->output_type(input.port) == node.output_type();
      if (has_its_type || !node.TypeAttr("T")) add_holder(input.node);
    }
    for (const Link& use : node.uses()) {
      graph.MarkOverwritten(*use.node);
      if (MayAlias(*use.node)) add_holder(use.node);
    }
  }
  if (!holders.empty()) MarkWhatHidesConstants({holders.begin(), holders.end()}, graph);
}

}  // namespace graphfold
