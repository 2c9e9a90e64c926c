// Variable => Const, for each variable that the checkpoint gives a value and that
// the outputs only read.

#include <utility>
#include <vector>

#include "passes/analysis/freeze_plan.h"
#include "passes/analysis/pass_context.h"
#include "passes/base/status_macros.h"
#include "passes/io/saved_state.h"

namespace graphfold {
namespace {

// What no output needs, but follows from a node that the plan changes: savers,
// initializers and optimizers, which would be invalid on a constant.
NodeList StaleNodes(const Graph& graph, const FreezePlan& plan) {
  NodeList pending;
  for (const FreezePlan::Frozen& frozen : plan.frozen) pending.push_back(frozen.variable);
  for (const NodeEdit& edit : plan.edits) pending.push_back(graph.Find(edit.node));
  std::vector<bool> seen = Ancestry(graph, PinnedNodes(graph));
  NodeList stale;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const auto links : {node->uses(), node->control_users()}) {
      for (const Link& link : links) {
        if (seen[link.node->id()]) continue;
        seen[link.node->id()] = true;
        stale.push_back(link.node);
        pending.push_back(link.node);
      }
    }
  }
  return stale;
}

void Apply(const NodeEdit& edit, Rewriter& rewriter) {
  const Node& node = *rewriter.graph().Find(edit.node);
  rewriter.Begin("read_frozen_variable", node);
  const Attrs old_attrs(node.attrs().begin(), node.attrs().end());
  for (const Attr& attr : old_attrs) {
    if (FindAttr(edit.attrs, attr.name) == nullptr) rewriter.RemoveAttr(node, attr.name);
  }
  rewriter.SetOp(node, edit.op);
  for (const Attr& attr : edit.attrs) rewriter.SetAttr(node, attr.name, attr.value);
}

}  // namespace

absl::Status FreezeVariables(PassContext& context) {
  const Graph& graph = context.graph();
  if (!HasVariables(graph)) return absl::OkStatus();
  if (context.model().saved == nullptr) {
    context.Note("The variables are not frozen, since no checkpoint was given.");
    return absl::OkStatus();
  }
  GF_ASSIGN_OR_RETURN(FreezePlan plan,
                      PlanFreeze(graph, context.model().saved->values, context.resources()));

  Rewriter& rewriter = context.rewriter();
  rewriter.Begin("remove_variable_updates");
  rewriter.Erase(StaleNodes(graph, plan));
  for (const auto& [variable, value] : plan.frozen) {
    rewriter.Begin("freeze_variable", *variable);
    rewriter.Redefine(*variable, Constant(value));
  }
  if (!plan.functions.empty()) {
    Library library = graph.library();
    for (Function& function : plan.functions) library.Put(std::move(function));
    rewriter.SetLibrary(std::move(library));
  }
  for (const NodeEdit& edit : plan.edits) Apply(edit, rewriter);
  return absl::OkStatus();
}

}  // namespace graphfold
