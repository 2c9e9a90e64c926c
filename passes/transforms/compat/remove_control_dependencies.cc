#include <algorithm>
#include <vector>

#include "passes/rewrite/pass_context.h"

namespace graphfold {
namespace {

// The ops that a MetaGraph names for their effect work through control edges alone: a NoOp
// that restores, initializes or trains, and the path that a saver gives once it has saved.
NodeList Procedures(const Model& model) {
  NodeList nodes = model.meta == nullptr ? NodeList() : PinnedNodes(model.graph);
  std::erase_if(nodes, [](const Node* node) {
    return node->op() != Op::kNoOp && node->output_type() != DType::kString;
  });
  return nodes;
}

}  // namespace

// A control edge from deeper in a branch or loop than the node's data is what puts the
// node there. Without it the node would run in the wrong frame, or on the untaken side.
absl::Status RemoveControlDependencies(PassContext& context) {
  const ControlFlow& flow = context.control_flow();
  const std::vector<bool> in_procedure = Ancestry(context.graph(), Procedures(context.model()));
  for (const Node* node : context.graph().ProducersFirst()) {
    int data_depth = 0;
    for (const Input& input : node->inputs())
      data_depth = std::max(data_depth, flow.DepthOf(*input.node));
    int depth = data_depth;
    context.rewriter().Begin("remove_control_inputs", *node);
    for (const Node* source : NodesOf(node->controls())) {
      depth = std::max(depth, flow.DepthOf(*source));
      if (flow.DepthOf(*source) <= data_depth && !in_procedure[node->id()]) {
        context.rewriter().RemoveControl(*node, *source);
      }
    }
    if (depth > data_depth) {
      context.Missed(*node, Because("a control input places it in a branch or loop"));
    } else if (!node->controls().empty()) {
      context.Missed(
          *node,
          Because("a saver or another op that the MetaGraph names needs its control inputs"));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
