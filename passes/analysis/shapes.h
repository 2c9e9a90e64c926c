#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/analysis/constants.h"
#include "passes/analysis/shape_rules.h"
#include "passes/analysis/symbolic_shape.h"
#include "passes/graph/graph.h"

namespace graphfold {

// The shape that a placeholder of `graph` declares.
PartialShape PlaceholderShape(const Node& node, const Graph& graph);

// Infers symbolic shapes on demand, from Placeholders and Consts. It never reads
// `_output_shapes`. Answers are kept, so one instance serves while each node
// keeps its shape.
class Shapes {
 public:
  Shapes(const Graph& graph, Constants& constants) : graph_(graph), constants_(constants) {}

  ShapeFacts FactsOf(Value value);
  PartialShape Of(Value value) { return FactsOf(value).shape; }
  std::optional<int> RankOf(Value value);
  Operands OperandsOf(const Node& node);

 private:
  std::vector<ShapeFacts> Infer(const Node& node);
  // For a value whose node has been visited.
  ShapeFacts Inferred(Value value);

  const Graph& graph_;
  Constants& constants_;
  absl::flat_hash_map<const Node*, std::vector<ShapeFacts>> facts_;
  int64_t next_symbol_ = kFirstSymbol;
};

}  // namespace graphfold
