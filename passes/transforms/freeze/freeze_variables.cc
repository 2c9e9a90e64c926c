// Variable => Const, for each variable that the checkpoint gives a value and that
// the outputs only read.

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "passes/base/status_macros.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/freeze/freeze_plan.h"
#include "passes/transforms/freeze/value_reads.h"

namespace graphfold {
namespace {

// What no output needs, but follows from a node that the plan changes: savers,
// initializers and optimizers, which would be invalid on a constant.
NodeList StaleNodes(const Graph& graph, const FreezePlan& plan) {
  EditedNodes changed;
  for (const FreezePlan::Frozen& frozen : plan.frozen) changed.WillEdit(*frozen.variable);
  for (const Node* receiver : plan.receivers) changed.WillEdit(*receiver);
  NodeList pending = changed.Take();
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
  // The variables of a function are its own, and no checkpoint has them.
  if (context.body() != nullptr || !HasTrait(graph, kIsVariable)) return absl::OkStatus();
  if (context.model().saved == nullptr) {
    context.Note("The variables are not frozen, since no checkpoint was given.");
    context.findings().lacked_checkpoint = true;
    return absl::OkStatus();
  }
  GF_ASSIGN_OR_RETURN(
      const FreezePlan plan,
      PlanFreeze(context.model(), context.model().saved->values, context.resources()));

  Rewriter& rewriter = context.rewriter();
  rewriter.Begin("remove_variable_updates");
  rewriter.Erase(StaleNodes(graph, plan));
  for (const auto& [variable, value] : plan.frozen) {
    rewriter.Begin("freeze_variable", *variable);
    rewriter.Redefine(*variable, Constant(value));
  }
  return plan.frozen.empty() ? absl::OkStatus() : ReadValuesInPlaceOfVariables(context);
}

}  // namespace graphfold
