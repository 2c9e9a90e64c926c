#include "passes/training/control_scopes.h"

#include "passes/training/patterns.h"

namespace graphfold {
namespace {

// A loop has a Switch and a Merge too, but its Enter and Exit bound it.
bool Opens(const Node& node) {
  return IsEnter(node.op()) || (IsSwitch(node.op()) && node.input(1).node->op() != Op::kLoopCond);
}

bool Closes(const Node& node) {
  const auto is_back_edge = [](Value input) { return IsNextIteration(input.node->op()); };
  return IsOneOf(node, {Op::kExit, Op::kRefExit}) ||
         (IsMerge(node.op()) && std::ranges::none_of(node.inputs(), is_back_edge));
}

}  // namespace

ControlScopes::ControlScopes(const Graph& graph) : scopes_(graph.id_limit()) {
  for (const Node* node : graph.ProducersFirst()) {
    Scope scope = InnermostAmongInputs(*node);
    if (Opens(*node)) {
      scope = {node, scope.depth + 1};
    } else if (Closes(*node) && scope.opener != nullptr) {
      scope = InnermostAmongInputs(*scope.opener);
    }
    scopes_[node->id()] = scope;
  }
}

ControlScopes::Scope ControlScopes::InnermostAmongInputs(const Node& node) const {
  Scope innermost;
  const auto consider = [&](const Node& source) {
    if (scopes_[source.id()].depth > innermost.depth) innermost = scopes_[source.id()];
  };
  for (const Input& input : node.inputs()) consider(*input.node);
  for (const Link& control : node.controls()) consider(*control.node);
  return innermost;
}

}  // namespace graphfold
