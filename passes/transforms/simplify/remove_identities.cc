#include <vector>

#include "passes/rewrite/identities.h"
#include "passes/rewrite/rules.h"

namespace graphfold {
namespace {

// Waiting for a node without guards orders nothing that anything could observe.
void DropIdleControls(PassContext& context) {
  if (!context.graph().HasControlEdges()) return;
  const ControlFlow& flow = context.control_flow();
  context.rewriter().Begin("remove_idle_control_edges");
  for (const Node* node : context.graph().ProducersFirst()) {
    if (node->controls().empty()) continue;
    // A group that callers run is there to make its members run.
    const bool is_group = node->requested() && node->op() == Op::kNoOp && context.body() == nullptr;
    for (const Node* source : NodesOf(node->controls())) {
      const bool is_idle = is_group ? IsFreeConstant(*source) : !flow.HasGuard(*source);
      if (is_idle) context.rewriter().RemoveControl(*node, *source);
    }
  }
  context.rewriter().EraseOrphans();
}

// Identity(x) => x
bool RemoveIdentity(const Node& identity, PassContext& context) {
  return BypassIdentity(identity, context.rewriter());
}

// IdentityN(x, y):1 => y
bool RemoveIdentityN(const Node& node, PassContext& context) {
  if (node.opaque() || node.uses().empty() || context.control_flow().HasGuard(node)) return false;
  for (const Link& use : std::vector<Link>(node.uses().begin(), node.uses().end())) {
    context.rewriter().SetInput(*use.node, use.slot, node.input(use.node->input(use.slot).port));
  }
  return true;
}

// IdentityN(x, y, z) => IdentityN(x, z), if nothing reads y or needs it to run. Such a node ends
// an inlined call, and would keep every result of the function alive.
bool DropUnreadOutputs(const Node& node, PassContext& context) {
  if (node.pinned() || node.uses().empty() || node.attr("_gradient_op_type") != nullptr)
    return false;
  const std::vector<Link> uses(node.uses().begin(), node.uses().end());
  std::vector<bool> is_read(node.input_count());
  for (const Link& use : uses) is_read[use.node->input(use.slot).port] = true;
  std::vector<Value> kept;
  std::vector<DType> types;
  std::vector<int> new_port;
  for (int slot = 0; slot < node.input_count(); ++slot) {
    new_port.push_back(static_cast<int>(kept.size()));
    if (!is_read[slot] && !context.control_flow().HasGuard(*node.input(slot).node)) continue;
    kept.push_back(node.input(slot));
    types.push_back(node.input_type(slot));
  }
  if (std::ssize(kept) == node.input_count()) return false;
  context.rewriter().Redefine(node, {Op::kIdentityN, kept, {{"T", AttrValue::Types(types)}}});
  for (const Link& use : uses) {
    const Value output = node.output(new_port[use.node->input(use.slot).port]);
    context.rewriter().SetInput(*use.node, use.slot, output);
  }
  return true;
}

}  // namespace

absl::Status RemoveIdentities(PassContext& context) {
  DropIdleControls(context);
  GF_RETURN_IF_ERROR(ApplyRules({{"bypass_identity", {Op::kIdentity}, RemoveIdentity},
                                 {"bypass_identity", {Op::kIdentityN}, RemoveIdentityN},
                                 {"drop_unread_outputs", {Op::kIdentityN}, DropUnreadOutputs}},
                                context));
  // Bypassing an Identity hands its control edges on, and some of those are idle too.
  DropIdleControls(context);
  return absl::OkStatus();
}

}  // namespace graphfold
