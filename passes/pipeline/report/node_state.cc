#include "passes/pipeline/report/node_state.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "passes/io/tensor_name.h"
#include "passes/pipeline/report/format.h"

namespace graphfold {

v1::NodeState StateOf(const Node& node) {
  v1::NodeState state;
  state.set_name(std::string(node.name()));
  state.set_op(std::string(node.op_name()));
  for (const Input& input : node.inputs()) state.add_inputs(Spell(input));
  NodeList controls = NodesOf(node.controls());
  std::ranges::sort(controls, {}, &Node::name);
  for (const Node* source : controls)
    state.add_inputs(Spell({source->name(), Journal::kControlPort}));
  return state;
}

std::string NodeText(const v1::NodeState& node) {
  return Printable(
      absl::StrCat(node.name(), " = ", node.op(), "(", absl::StrJoin(node.inputs(), ", "), ")"));
}

std::string WasLine(const char* indent, const v1::NodeState& before, const v1::NodeState& after) {
  const std::string was = NodeText(before);
  return was == NodeText(after) ? "" : absl::StrCat(indent, "was ", was, "\n");
}

}  // namespace graphfold
