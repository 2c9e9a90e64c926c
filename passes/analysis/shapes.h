#pragma once

#include <optional>
#include <vector>

#include "passes/analysis/constants.h"
#include "passes/ir/graph.h"
#include "passes/ops/op_record.h"
#include "passes/ops/symbolic_shape.h"

namespace graphfold {

// The shape that a placeholder of `graph` declares.
PartialShape PlaceholderShape(const Node& node, const Graph& graph);

// Infers symbolic shapes on demand, from Placeholders and Consts. It never reads
// `_output_shapes`.
class Shapes {
 public:
  Shapes(const Graph& graph, Constants& constants) : graph_(graph), constants_(constants) {}

  // Must hear of every edit that is made while this object is in use.
  EditListener& listener() { return facts_; }
  // Takes each variable to keep the shape that it declares, as an optimizer does. Otherwise
  // that must be shown, since an assignment may resize it. Call before the first question.
  void AssumeVariablesKeepShapes() { assumes_fixed_variables_ = true; }

  Constants& constants() { return constants_; }

  ShapeFacts FactsOf(Value value);
  PartialShape Of(Value value) { return FactsOf(value).shape; }
  std::optional<int> RankOf(Value value);
  Operands OperandsOf(const Node& node);

 private:
  std::vector<ShapeFacts> Infer(const Node& node);
  // For a value whose node has been visited.
  ShapeFacts Inferred(Value value);
  PartialShape VariableShape(const Node& variable);
  bool NoVariableIsResized() const;

  const Graph& graph_;
  Constants& constants_;
  NodeCache<std::vector<ShapeFacts>> facts_;
  bool assumes_fixed_variables_ = false;
  std::optional<bool> no_variable_is_resized_;
  int64_t next_symbol_ = kFirstSymbol;
};

}  // namespace graphfold
