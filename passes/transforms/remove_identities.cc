#include <algorithm>

#include "passes/analysis/guards.h"
#include "passes/analysis/pass_context.h"
#include "passes/analysis/pruning.h"
#include "passes/base/status_macros.h"
#include "passes/graph/identities.h"

namespace graphfold {
namespace {

// Waiting for a node without guards orders nothing that anything could observe.
void DropIdleControls(const Node& node, const Guards& guards, Rewriter& rewriter) {
  // A requested group is there to make its members run.
  const bool is_group = node.requested() && node.op() == Op::kNoOp;
  for (const Node* source : NodesOf(node.controls())) {
    if (is_group ? IsFreeConstant(*source) : !guards.Has(*source))
      rewriter.RemoveControl(node, *source);
  }
}

void BypassIdentityN(const Node& node, Rewriter& rewriter) {
  for (const Link& use : std::vector<Link>(node.uses().begin(), node.uses().end())) {
    rewriter.SetInput(*use.node, use.slot, node.input(use.node->input(use.slot).port));
  }
}

}  // namespace

absl::Status RemoveIdentities(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  const Guards guards(context.graph());
  const NodeList nodes = context.graph().ProducersFirst();
  const auto drop_idle_controls = [&] {
    if (!context.graph().HasControlEdges()) return;
    rewriter.Begin("remove_idle_control_edges");
    for (const Node* node : nodes) {
      if (!node->controls().empty()) DropIdleControls(*node, guards, rewriter);
    }
    rewriter.EraseOrphans();
  };
  drop_idle_controls();
  for (const Node* node : nodes) {
    if (node->erased() || node->opaque() ||
        (node->op() != Op::kIdentity && node->op() != Op::kIdentityN))
      continue;
    GF_RETURN_IF_ERROR(context.CheckCancelled());
    rewriter.Begin("bypass_identity", *node);
    if (node->op() == Op::kIdentity) {
      BypassIdentity(*node, rewriter);
    } else if (!guards.Has(*node)) {
      BypassIdentityN(*node, rewriter);
    }
    rewriter.EraseOrphans();
  }
  drop_idle_controls();  // Of those that were handed on.
  DropRepeatedControls(context);
  return absl::OkStatus();
}

}  // namespace graphfold
