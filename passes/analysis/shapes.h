#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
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

  // Takes this for what is known of `node`. Call before any question about it or its readers.
  void Assume(const Node& node, OutputFacts facts) { facts_.Put(node, std::move(facts)); }

  Constants& constants() { return constants_; }

  ShapeFacts FactsOf(Value value);
  PartialShape Of(Value value) { return FactsOf(value).shape; }
  std::optional<int> RankOf(Value value);
  Operands OperandsOf(const Node& node);
  // The first value that had `symbol` among its sizes. Every other is computed from it.
  Value OriginOf(int64_t symbol) const { return origins_[kFirstSymbol - symbol]; }

 private:
  // For each loop header whose rank stays the same, the axes that change from turn to turn.
  using ChangingAxes = absl::flat_hash_map<const Node*, std::vector<int>>;

  PartialShape ShapeInEveryTurn(const Node& header);
  ChangingAxes FindChangingAxes() const;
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
  std::optional<ChangingAxes> changing_axes_;
  std::vector<Value> origins_;
};

}  // namespace graphfold
