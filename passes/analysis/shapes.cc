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
  const auto closes_loop = [](const Input& input) { return IsNextIteration(input.node->op()); };
  if (node.fed() || (IsMerge(node.op()) && std::ranges::any_of(node.inputs(), closes_loop))) {
    return nullptr;
  }
  return ShapeRuleOf(node.op());
}

}  // namespace

PartialShape PlaceholderShape(const Node& node, const Graph& graph) {
  const bool is_old = graph.producer_version <= kLastProducerWithoutScalars;
  return DeclaredShape(node, is_old && node.op() == Op::kPlaceholder);
}

std::vector<ShapeFacts> Shapes::Infer(const Node& node) {
  if (IsPlaceholder(node.op())) return {{PlaceholderShape(node, graph_)}};
  if (node.fed()) return {};
  if (node.op() == Op::kConst) return {{node.value()->shape()}};
  if (node.op() == Op::kVariable || node.op() == Op::kVariableV2) {
    return {{DeclaredShape(node, node.op() == Op::kVariable)}};
  }
  if (node.op() == Op::kReadVariableOp && node.input(0).node->op() == Op::kVarHandleOp) {
    return {{DeclaredShape(*node.input(0).node, false)}};
  }
  const ShapeRule rule = RuleFor(node);
  if (rule == nullptr) return {};
  Operands operands{node};
  for (const Input& input : node.inputs()) operands.inputs.push_back(Inferred(input));
  return rule(operands);
}

ShapeFacts Shapes::Inferred(Value value) {
  if (IsInteger(value.node->output_type(value.port))) {
    if (std::optional<Ints> ints = constants_.IntsOf(value)) {
      return ShapeFacts::OfConstant(constants_.Find(value)->stored.shape(), std::move(ints));
    }
  }
  const std::vector<ShapeFacts>& outputs = facts_[value.node];
  return value.port < std::ssize(outputs) ? outputs[value.port] : ShapeFacts();
}

ShapeFacts Shapes::FactsOf(Value value) {
  // Each node waits on the stack, with the next input to visit, until its inputs are known.
  std::vector<std::pair<const Node*, int>> path;
  const auto visit = [&](const Node* node) {
    if (facts_.try_emplace(node).second) {
      path.emplace_back(node, RuleFor(*node) == nullptr ? node->input_count() : 0);
    }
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
    facts_[node] = std::move(outputs);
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
