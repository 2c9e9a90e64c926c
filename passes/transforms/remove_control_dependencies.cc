#include <algorithm>
#include <vector>

#include "passes/analysis/left_alone.h"
#include "passes/analysis/pass_context.h"

namespace graphfold {
namespace {

// Each branch that a node lies in adds 1 to its depth. A loop adds 1 for its
// condition and 2 for its body, which is a branch of the loop's frame.
int DepthOfOutputs(const Node& node, int depth) {
  if (IsSwitch(node.op()) || IsEnter(node.op())) return depth + 1;
  if (node.op() == Op::kExit || node.op() == Op::kRefExit) return std::max(depth - 2, 0);
  const auto is_back_edge = [](const Input& input) { return IsNextIteration(input.node->op()); };
  const bool ends_branch = IsMerge(node.op()) && std::ranges::none_of(node.inputs(), is_back_edge);
  return ends_branch ? std::max(depth - 1, 0) : depth;
}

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
  std::vector<int> depths(context.graph().id_limit());
  const std::vector<bool> in_procedure = Ancestry(context.graph(), Procedures(context.model()));
  LeftAlone left;
  for (const Node* node : context.graph().ProducersFirst()) {
    int data_depth = 0;
    for (const Input& input : node->inputs())
      data_depth = std::max(data_depth, depths[input.node->id()]);
    int depth = data_depth;
    context.rewriter().Begin("remove_control_inputs", *node);
    for (const Node* source : NodesOf(node->controls())) {
      depth = std::max(depth, depths[source->id()]);
      if (depths[source->id()] <= data_depth && !in_procedure[node->id()]) {
        context.rewriter().RemoveControl(*node, *source);
      }
    }
    if (depth > data_depth) {
      left.Add(*node, "a control input places it in a branch or loop");
    } else if (!node->controls().empty()) {
      left.Add(*node, "a saver or another op that the MetaGraph names needs its control inputs");
    }
    depths[node->id()] = DepthOfOutputs(*node, depth);
  }
  left.Tell("remove_control_dependencies", context);
  return absl::OkStatus();
}

}  // namespace graphfold
