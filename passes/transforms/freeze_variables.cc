// Variable => Const, for each variable that the checkpoint gives a value and that
// the outputs only read.

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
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

// "/job:ps/task:1/device:CPU:0" => "/device:CPU:0"
std::string WithoutClusterPin(absl::string_view device) {
  std::string rest;
  bool is_pinned = false;
  for (const absl::string_view part : absl::StrSplit(device, '/', absl::SkipEmpty())) {
    const absl::string_view field = part.substr(0, part.find(':'));
    if (field != "job" && field != "replica" && field != "task") {
      absl::StrAppend(&rest, "/", part);
    } else if (part != "job:localhost" && part != "replica:0" && part != "task:0") {
      is_pinned = true;
    }
  }
  return is_pinned ? rest : std::string(device);
}

// A frozen model runs on one machine, where even soft placement finds no other job or task.
void DropClusterPins(PassContext& context) {
  for (const Node* node : context.graph().Nodes()) {
    if (node->device().empty()) continue;
    const std::string device = WithoutClusterPin(node->device());
    if (device == node->device()) continue;
    context.rewriter().Begin("drop_cluster_pin", *node);
    context.rewriter().SetDevice(*node, device);
  }
  if (context.rewriter().journal().count() == 0) return;
  context.Note("The /job: and /task: parts of devices were dropped, since they name a cluster.");
}

}  // namespace

absl::Status FreezeVariables(PassContext& context) {
  const Graph& graph = context.graph();
  if (context.model().saved != nullptr) DropClusterPins(context);
  if (!HasVariables(graph)) return absl::OkStatus();
  if (context.model().saved == nullptr) {
    context.Note("The variables are not frozen, since no checkpoint was given.");
    context.findings().lacked_checkpoint = true;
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
