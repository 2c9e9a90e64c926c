#include "passes/analysis/dead_branches.h"

#include <algorithm>
#include <utility>

namespace graphfold {

DeadBranches::DeadBranches(const Graph& graph, Choices choices)
    : choices_(std::move(choices)), dead_(graph.id_limit()) {
  const NodeList order = graph.ProducersFirst();
  while (true) {
    Propagate(order);
    NodeList staying = order;
    std::erase_if(staying, [this](const Node* node) { return !MustStay(*node); });
    if (staying.empty()) return;
    GiveUpChoicesBehind(std::move(staying));
  }
}

bool DeadBranches::IsDead(Value value) const {
  if (IsDead(*value.node)) return true;
  const auto choice = IsSwitch(value.node->op()) ? choices_.find(value.node) : choices_.end();
  return choice != choices_.end() && choice->second != value.port;
}

void DeadBranches::Propagate(const NodeList& order) {
  const auto dead_input = [this](const Input& input) { return IsDead(input); };
  const auto cannot_start = [this](const Input& input) {
    return IsBackEdge(input) || IsDead(input);
  };
  const auto dead_control = [this](const Link& control) { return IsDead(*control.node); };
  for (const Node* node : order) {
    if (IsMerge(node->op())) {
      // It takes whichever input arrives. A loop starts only from outside.
      dead_[node->id()] = std::ranges::all_of(node->inputs(), cannot_start) &&
                          !std::ranges::all_of(node->inputs(), IsBackEdge);
    } else {
      dead_[node->id()] = node->op() != Op::kControlTrigger &&
                          (std::ranges::any_of(node->inputs(), dead_input) ||
                           std::ranges::any_of(node->controls(), dead_control));
    }
  }
}

bool DeadBranches::MustStay(const Node& node) const {
  if (IsDead(node)) return node.pinned();
  if (!IsMerge(node.op())) return false;
  return std::ranges::any_of(node.inputs(), [this](const Input& input) { return IsDead(input); }) &&
         (std::ranges::any_of(node.inputs(), IsBackEdge) || node.later_outputs_used());
}

void DeadBranches::GiveUpChoicesBehind(NodeList nodes) {
  std::vector<bool> seen(dead_.size());
  NodeList switches;
  const auto visit = [&](const Node* node) {
    if (!seen[node->id()]) nodes.push_back(node);
    seen[node->id()] = true;
  };
  while (!nodes.empty()) {
    const Node& node = *nodes.back();
    nodes.pop_back();
    for (const Input& input : node.inputs()) {
      if (IsDead(*input.node)) {
        visit(input.node);
      } else if (IsDead(input)) {
        switches.push_back(input.node);
      }
    }
    for (const Link& control : node.controls()) {
      if (IsDead(*control.node)) visit(control.node);
    }
  }
  for (const Node* node : switches) choices_.erase(node);
}

}  // namespace graphfold
