#include "passes/transforms/freeze/freeze_plan.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/transforms/freeze/handle_tracker.h"

namespace graphfold {
namespace {

// Starts a plan that freezes every needed variable that has a value of its own.
absl::StatusOr<FreezePlan> Candidates(NodeList variables, const SavedValues& values,
                                      const Resources& resources) {
  std::erase_if(variables,
                [](const Node* node) { return !HasTrait(*node, kIsVariable) || node->fed(); });
  absl::flat_hash_map<std::string, int> nodes_per_name;
  for (const Node* variable : variables) ++nodes_per_name[SharedNameOf(*variable)];

  // Checksums are the one pass over the weights here, so they are spread out.
  std::vector<absl::StatusOr<std::vector<StoredTensor>>> saved(variables.size());
  resources.parallel_for(variables.size(), [&](size_t i) {
    if (values.Has(*variables[i]) && resources.cancellation.Check().ok()) {
      saved[i] = values.Read(*variables[i]);
    }
  });
  GF_RETURN_IF_ERROR(resources.cancellation.Check());

  FreezePlan plan;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Node* variable = variables[i];
    if (!values.Has(*variable)) {
      plan.kept.push_back(
          {variable,
           "it has no saved value, so the model must set it, as it does an asset's path"});
    } else if (!saved[i].ok()) {
      return WithContext(saved[i].status(),
                         "cannot freeze the variable " + Quoted(variable->name()));
    } else if (nodes_per_name[SharedNameOf(*variable)] > 1) {
      plan.kept.push_back({variable, "another node has its shared name"});
    } else {
      plan.frozen.push_back({variable, saved[i]->front()});
    }
  }
  return plan;
}

}  // namespace

absl::StatusOr<FreezePlan> PlanFreeze(const Module& module, const SavedValues& values,
                                      const Resources& resources) {
  const std::vector<bool> needed = Ancestry(module.graph, PinnedNodes(module.graph));
  NodeList nodes = module.graph.Nodes();
  std::erase_if(nodes, [&](const Node* node) { return !needed[node->id()]; });
  GF_ASSIGN_OR_RETURN(FreezePlan plan, Candidates(std::move(nodes), values, resources));
  HandleTracker tracker(&module, resources.limits.max_nesting, needed);
  for (FreezePlan::Frozen& candidate : std::exchange(plan.frozen, {})) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    HandleTracker::Uses uses = tracker.OfVariable(*candidate.variable, candidate.value.dtype());
    if (uses.obstacle.empty()) {
      plan.receivers.insert(plan.receivers.end(), uses.receivers.begin(), uses.receivers.end());
      plan.frozen.push_back(std::move(candidate));
    } else {
      plan.kept.push_back({candidate.variable, std::move(uses.obstacle)});
    }
  }
  return plan;
}

}  // namespace graphfold
