#include "passes/transforms/freeze/unfrozen_state.h"

#include <algorithm>
#include <utility>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/transforms/freeze/freeze_plan.h"
#include "passes/transforms/freeze/handle_tracker.h"

namespace graphfold {
namespace {

constexpr size_t kMostNamedVariables = 10;

using Kept = FreezePlan::Kept;

absl::StatusOr<std::vector<SavedResource>> WithContents(const NodeList& nodes,
                                                        const SavedValues& values) {
  std::vector<SavedResource> resources;
  for (const Node* node : nodes) {
    absl::StatusOr<std::vector<StoredTensor>> tensors = values.Read(*node);
    GF_RETURN_IF_ERROR(
        WithContext(tensors.status(), "cannot carry the value of " + Quoted(node->name())));
    resources.push_back({node, values.KeysOf(*node), *std::move(tensors)});
  }
  return resources;
}

// A later pass may free a variable that an earlier one had to keep, so only the
// finished graph can tell which are left and why.
absl::StatusOr<std::vector<Kept>> VariablesLeft(const Model& model, const Resources& resources) {
  if (!HasTrait(model.graph, kIsVariable)) return std::vector<Kept>();
  GF_ASSIGN_OR_RETURN(FreezePlan plan, PlanFreeze(model, model.saved->values, resources));
  for (const FreezePlan::Frozen& frozen : plan.frozen) {
    plan.kept.push_back({frozen.variable, "it needs freeze_variables at the pipeline's end"});
  }
  return std::move(plan.kept);
}

// Such a variable would fail at its first use, since its initializer is gone.
bool IsNeverSet(const Node& variable, const SavedValues& values, const std::vector<bool>& needed) {
  return !values.Has(variable) && std::ranges::all_of(variable.uses(), [&](const Link& use) {
    const Op op = use.node->op();
    return !needed[use.node->id()] || op == Op::kReadVariableOp || op == Op::kResourceGather ||
           (variable.output_is_ref() && TakesNoReference(use.node->def()));
  });
}

std::string Describe(const Kept& kept) {
  return absl::StrCat(Quoted(kept.variable->name()), " is not frozen: ", kept.why);
}

}  // namespace

absl::StatusOr<std::vector<SavedResource>> UnfrozenState(v1::ModelFormat format, const Model& model,
                                                         const Resources& resources,
                                                         std::vector<std::string>& notes) {
  if (model.saved == nullptr) return std::vector<SavedResource>();
  GF_ASSIGN_OR_RETURN(const std::vector<Kept> left, VariablesLeft(model, resources));
  for (size_t i = 0; i < std::min(left.size(), kMostNamedVariables); ++i) {
    notes.push_back(absl::StrCat("The variable ", Describe(left[i]), "."));
  }
  if (left.size() > kMostNamedVariables) {
    notes.push_back(absl::StrCat("In all, ", left.size(), " variables are not frozen."));
  }

  const std::vector<bool> needed = Ancestry(model.graph, PinnedNodes(model.graph));
  for (const Kept& kept : left) {
    if (!IsNeverSet(*kept.variable, model.saved->values, needed)) continue;
    return InvalidArgument("the outputs read the variable ", Quoted(kept.variable->name()),
                           ", which the saver does not restore and nothing sets");
  }
  NodeList targets = model.graph.Nodes();
  std::erase_if(targets, [&](const Node* node) {
    return !needed[node->id()] || !model.saved->values.Has(*node);
  });
  if (targets.empty() || format == v1::SAVED_MODEL)
    return WithContents(targets, model.saved->values);
  const Node* first = targets.front();
  const auto variable = std::ranges::find(left, first, &Kept::variable);
  return InvalidArgument(variable != left.end()
                             ? "the variable " + Describe(*variable)
                             : absl::StrCat(Quoted(first->name()), " (", first->op_name(),
                                            ") gets its contents from the checkpoint"),
                         ". Only a SavedModel can carry such a value");
}

}  // namespace graphfold
