#include "passes/analysis/control_flow.h"

#include <optional>

#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

int GuardsOf(const OpDef& def) {
  if (HasTrait(def.op, kControlFlow)) return kInControlFlow;
  if (HasTrait(def.op, kMakesHandle)) return 0;
  if (HasTrait(def.op, kOnlyReadsState)) return kReadsState;
  return WritesState(def) ? kWritesState : 0;
}

}  // namespace

ControlFlow::ControlFlow(const Graph& graph) : places_(graph.id_limit()) {
  std::vector<std::optional<int>> guards_by_op(static_cast<size_t>(Op::kNotInTable) + 1);
  for (const Node* node : graph.ProducersFirst()) {
    Place place = PlaceOfInputs(*node);
    std::optional<int>& own_guards = guards_by_op[static_cast<size_t>(node->op())];
    if (!own_guards) own_guards = GuardsOf(node->def());
    const int guards = place.guards | *own_guards | (node->overwritten() ? kWritesState : 0);
    const bool closes = IsExit(node->op()) || (IsMerge(node->op()) && !IsLoopHeader(*node));
    if (IsSwitch(node->op()) || IsEnter(node->op())) {
      ++place.depth;
      // A loop has a Switch too, but its Enter and Exit bound it.
      const bool starts_body = IsSwitch(node->op()) && node->input(1).node->op() == Op::kLoopCond;
      if (!starts_body) place.opener = node;
    } else if (closes && place.opener != nullptr) {
      place = PlaceOfInputs(*place.opener);
    }
    place.guards = guards;
    places_[node->id()] = place;
  }
}

ControlFlow::Place ControlFlow::PlaceOfInputs(const Node& node) const {
  Place innermost;
  int guards = 0;
  const auto consider = [&](const Node& source) {
    const Place& place = places_[source.id()];
    guards |= place.guards;
    if (place.depth > innermost.depth) innermost = place;
  };
  for (const Input& input : node.inputs()) consider(*input.node);
  for (const Link& control : node.controls()) consider(*control.node);
  innermost.guards = guards;
  return innermost;
}

}  // namespace graphfold
