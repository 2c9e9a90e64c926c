#include "passes/analysis/guards.h"

#include <algorithm>
#include <optional>

namespace graphfold {

int GuardsOf(const OpDef& def) {
  using enum Op;
  if (IsControlFlow(def.op)) return kControlFlow;
  // clang-format off
  switch (def.op) {
    case kVariable: case kVariableV2: case kVarHandleOp: case kReadVariableOp: case kResourceGather:
    case kRefIdentity: case kRandomUniform: case kRandomStandardNormal: case kTruncatedNormal:
      return kReadsState;
    case kCheckNumerics: case kAbort:
      return kWritesState;
    default:
      break;
  }
  // clang-format on
  const auto names_function = [](const AttrDef& attr) {
    return attr.type == "func" || attr.type == "list(func)";
  };
  // What a function does is not looked into.
  return def.stateful || std::ranges::any_of(def.inputs, &ArgDef::is_ref) ||
                 std::ranges::any_of(def.attrs, names_function)
             ? kWritesState
             : 0;
}

Guards::Guards(const Graph& graph) : guards_(graph.id_limit()) {
  std::vector<std::optional<int>> by_op(static_cast<size_t>(Op::kNotInTable) + 1);
  for (const Node* node : graph.ProducersFirst()) {
    std::optional<int>& of_op = by_op[static_cast<size_t>(node->op())];
    if (!of_op) of_op = GuardsOf(node->def());
    int guards = *of_op | (node->overwritten() ? kWritesState : 0);
    for (const Input& input : node->inputs()) guards |= guards_[input.node->id()];
    for (const Link& control : node->controls()) guards |= guards_[control.node->id()];
    guards_[node->id()] = guards;
  }
}

}  // namespace graphfold
