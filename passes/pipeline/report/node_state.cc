#include "passes/pipeline/report/node_state.h"

#include <algorithm>

#include "passes/ir/tensor_name.h"

namespace graphfold {

v1::NodeState StateOf(const Node& node) {
  v1::NodeState state;
  state.set_name(std::string(node.name()));
  state.set_op(std::string(node.op_name()));
  for (const Input& input : node.inputs()) state.add_inputs(Spell(input));
  NodeList controls = NodesOf(node.controls());
  std::ranges::sort(controls, {}, &Node::name);
  for (const Node* source : controls)
    state.add_inputs(Spell({source->name(), TensorName::kControlPort}));
  return state;
}

}  // namespace graphfold
