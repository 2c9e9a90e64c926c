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

}  // namespace

absl::Status RemoveIdentities(PassContext& context) {
  DropIdleControls(context);
  GF_RETURN_IF_ERROR(ApplyRules({{"bypass_identity", {Op::kIdentity}, RemoveIdentity},
                                 {"bypass_identity", {Op::kIdentityN}, RemoveIdentityN}},
                                context));
  // Bypassing an Identity hands its control edges on, and some of those are idle too.
  DropIdleControls(context);
  return absl::OkStatus();
}

}  // namespace graphfold
