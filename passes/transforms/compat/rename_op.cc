#include <algorithm>
#include <string>

#include "passes/base/errors.h"
#include "passes/ir/verifier.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {
namespace {

// Whether `node` is an end of a loop's back edge, which `op` could not be.
bool WouldBreakLoop(const Node& node, Op op) {
  if (IsNextIteration(node.op())) return !IsNextIteration(op);
  return IsMerge(node.op()) && !IsMerge(op) &&
         std::ranges::any_of(node.inputs(),
                             [](const Input& input) { return IsNextIteration(input.node->op()); });
}

}  // namespace

absl::Status RenameOp(PassContext& context) {
  const std::string old_op = *context.arguments().String("old_op_name");
  const std::string new_op = *context.arguments().String("new_op_name");
  if (new_op.empty()) return InvalidArgument("new_op_name is empty");
  const OpDef& def = context.graph().OpNamed(new_op);
  NodeList nodes = context.graph().Nodes();
  std::erase_if(nodes, [&](const Node* node) { return node->op_name() != old_op; });
  for (const Node* node : nodes) {
    const absl::Status valid = WouldBreakLoop(*node, def.op) ? InvalidArgument("it closes a loop")
                                                             : VerifyAs(*node, def, node->attrs());
    if (!valid.ok()) {
      return WithContext(
          valid, absl::StrCat("node ", Quoted(node->name()), " cannot become ", Quoted(new_op)));
    }
  }
  for (const Node* node : nodes) {
    context.rewriter().Begin("rename_op", *node);
    context.rewriter().SetOp(*node, new_op);
  }
  return absl::OkStatus();
}

}  // namespace graphfold
