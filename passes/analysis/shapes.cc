#include "passes/analysis/shapes.h"

#include <algorithm>
#include <utility>

namespace graphfold {
namespace {

// Up to this version of the format, a Placeholder's empty shape meant "unknown".
constexpr int kLastProducerWithoutScalars = 21;
// TensorFlow's own limit.
constexpr size_t kHighestRank = 254;

PartialShape DeclaredShape(const Node& node, bool scalar_means_unknown) {
  const AttrValue* attr = node.attr("shape");
  if (attr == nullptr || attr->AsShape() == nullptr) return std::nullopt;
  PartialShape shape = *attr->AsShape();
  if (!shape || (shape->empty() && scalar_means_unknown)) return std::nullopt;
  for (int64_t& size : *shape) size = std::max(size, kUnknownSize);
  return shape;
}

// Null where the inputs say nothing of the outputs. A loop's shapes may change
// from one turn to the next.
ShapeRule RuleFor(const Node& node) {
  if (node.opaque() || IsLoopHeader(node)) return nullptr;
  return RecordOf(node.op()).shape;
}

bool ReadsHandle(const Node& node) {
  return node.op() == Op::kReadVariableOp && node.input(0).node->op() == Op::kVarHandleOp;
}

PartialShape DeclaredVariableShape(const Node& variable) {
  return DeclaredShape(variable, variable.op() == Op::kVariable);
}

// The nodes that may give `variable` another shape: assignments that check nothing, and
// whatever takes its handle out of sight.
NodeList PossibleResizers(const Node& variable) {
  NodeList resizers;
  for (NodeList handles = {&variable}; !handles.empty();) {
    const Node& handle = *handles.back();
    handles.pop_back();
    for (const Link& use : handle.uses()) {
      const Node& user = *use.node;
      const bool assigns = user.op() == Op::kAssign || user.op() == Op::kAssignVariableOp;
      const bool hands_on = user.output_is_ref() || user.output_type() == DType::kResource;
      const auto calls = [](const Attr& attr) { return !attr.value.functions().empty(); };
      if (user.op() == Op::kNotInTable || (hands_on && IsMerge(user.op())) ||
          (variable.op() == Op::kVarHandleOp && std::ranges::any_of(user.attrs(), calls)) ||
          (user.op() == Op::kIdentityN && variable.op() == Op::kVarHandleOp) ||
          (assigns && use.slot == 0 && user.BoolAttr("validate_shape") != true)) {
        resizers.push_back(&user);
      } else if (hands_on && use.slot == 0) {
        handles.push_back(&user);
      }
    }
  }
  return resizers;
}

}  // namespace

// By induction: if every variable has its declared shape, every assignment keeps it.
bool Shapes::NoVariableIsResized() const {
  Shapes assuming(graph_, constants_);
  assuming.AssumeVariablesKeepShapes();
  for (const Node* variable : graph_.Nodes()) {
    if (!HasTrait(*variable, kIsVariable)) continue;
    const PartialShape declared = DeclaredVariableShape(*variable);
    if (!declared) continue;
    for (const Node* user : PossibleResizers(*variable)) {
      if (user->op() != Op::kAssign && user->op() != Op::kAssignVariableOp) return false;
      if (!SymbolicallyEqual(assuming.Of(user->input(1)), declared)) return false;
    }
  }
  return true;
}

PartialShape Shapes::VariableShape(const Node& variable) {
  if (!assumes_fixed_variables_ && !no_variable_is_resized_)
    no_variable_is_resized_ = NoVariableIsResized();
  const bool keeps_shape =
      assumes_fixed_variables_ || *no_variable_is_resized_ || PossibleResizers(variable).empty();
  return keeps_shape ? DeclaredVariableShape(variable) : std::nullopt;
}

PartialShape PlaceholderShape(const Node& node, const Graph& graph) {
  const bool is_old = graph.producer_version <= kLastProducerWithoutScalars;
  return DeclaredShape(node, is_old && node.op() == Op::kPlaceholder);
}

std::vector<ShapeFacts> Shapes::Infer(const Node& node) {
  if (HasTrait(node, kTakesFeed)) return {{PlaceholderShape(node, graph_)}};
  if (node.opaque()) return {};
  if (node.op() == Op::kConst) return {{node.value()->shape()}};
  // A handle is a scalar, and the shape of its variable is a second, hidden fact.
  if (node.op() == Op::kVarHandleOp) return {{}, {VariableShape(node)}};
  if (HasTrait(node, kIsVariable)) return {{VariableShape(node)}};
  if (ReadsHandle(node)) return {Inferred(node.input(0).node->output(1))};
  const ShapeRule rule = RuleFor(node);
  if (rule == nullptr) return {};
  Operands operands{node};
  for (const Input& input : node.inputs()) operands.inputs.push_back(Inferred(input));
  return rule(operands);
}

ShapeFacts Shapes::Inferred(Value value) {
  if (IsInteger(value.node->output_type(value.port))) {
    if (std::optional<Ints> ints = constants_.IntsOf(value)) {
      return ShapeFacts::OfConstant(constants_.Describe(value)->shape, std::move(ints));
    }
  }
  const std::vector<ShapeFacts>& outputs = *facts_.Find(*value.node);
  return value.port < std::ssize(outputs) ? outputs[value.port] : ShapeFacts();
}

ShapeFacts Shapes::FactsOf(Value value) {
  // Each node waits on the stack, with the next input to visit, until its inputs are known.
  std::vector<std::pair<const Node*, int>> path;
  const auto visit = [&](const Node* node) {
    if (facts_.Find(*node) != nullptr) return;
    facts_.Put(*node, {});
    const bool needs_inputs = RuleFor(*node) != nullptr || ReadsHandle(*node);
    path.emplace_back(node, needs_inputs ? 0 : node->input_count());
  };
  visit(value.node);
  while (!path.empty()) {
    const auto [node, slot] = path.back();
    if (slot < node->input_count()) {
      ++path.back().second;
      visit(node->input(slot).node);
      continue;
    }
    std::vector<ShapeFacts> outputs = Infer(*node);
    for (ShapeFacts& output : outputs) {
      if (output.shape && output.shape->size() > kHighestRank) output = {};
      if (!output.shape) continue;
      for (int64_t& size : *output.shape) {
        if (size == kUnknownSize) size = next_symbol_--;
      }
    }
    facts_.Put(*node, std::move(outputs));
    path.pop_back();
  }
  return Inferred(value);
}

Operands Shapes::OperandsOf(const Node& node) {
  Operands operands{node};
  for (const Input& input : node.inputs()) operands.inputs.push_back(FactsOf(input));
  return operands;
}

std::optional<int> Shapes::RankOf(Value value) {
  const PartialShape shape = Of(value);
  return shape ? std::optional<int>(shape->size()) : std::nullopt;
}

}  // namespace graphfold
