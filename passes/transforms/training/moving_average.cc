#include "passes/transforms/training/moving_average.h"

#include <vector>

#include "passes/analysis/patterns.h"
#include "passes/transforms/training/variables.h"

namespace graphfold {
namespace {

using Averages = std::vector<MovingAverage>;

// `value`, and all that the nodes for which `carries` holds make of it.
std::vector<Value> Aliases(Value value, bool (*carries)(const Node&)) {
  std::vector<Value> aliases = {value};
  for (size_t i = 0; i < aliases.size(); ++i) {
    for (const Link& use : aliases[i].node->uses()) {
      if (use.slot == 0 && use.node->input(0) == aliases[i] && carries(*use.node)) {
        aliases.push_back(use.node->output());
      }
    }
  }
  return aliases;
}

// The nodes of one of `ops` that write `value` to a variable.
NodeList WritersOf(Value value, std::initializer_list<Op> ops) {
  NodeList writers = ReadersOf(value);
  std::erase_if(writers, [&](const Node* node) {
    return !IsOneOf(*node, ops) || node->input(1) != value ||
           !HasTrait(*node->input(0).node, kIsVariable);
  });
  return writers;
}

NodeList AssignmentsOf(Value value) {
  return WritersOf(value, {Op::kAssign, Op::kAssignVariableOp});
}

void FindDecrements(const Node& difference, Averages& found) {
  const Node* variable = VariableReadBy(difference.input(0));
  for (const Link& product : difference.uses()) {
    if (product.node->op() != Op::kMul) continue;
    for (const Node* writer :
         WritersOf(product.node->output(), {Op::kAssignSub, Op::kAssignSubVariableOp})) {
      if (writer->input(0).node == variable) {
        found.push_back(
            {variable, writer, {product.node, 1 - product.slot}, /*valve_is_rate=*/true});
      }
    }
  }
}

void FindWeightedSums(const Node& share, Averages& found) {
  for (const Link& sum : share.uses()) {
    if (!IsSum(*sum.node)) continue;
    const Node& kept = *sum.node->input(1 - sum.slot).node;
    if (kept.op() != Op::kMul) continue;
    for (const Node* writer : AssignmentsOf(sum.node->output())) {
      const Node* variable = writer->input(0).node;
      if (variable == VariableReadBy(kept.input(0)) || variable == VariableReadBy(kept.input(1))) {
        found.push_back({variable, writer, {writer, 1}});
      }
    }
  }
}

// With zero debiasing, the statistic goes to a hidden variable, and the average is
// that divided by a correction.
bool IsBiasedAccumulator(const Node& variable) {
  const auto gives_value = [](const Node& node) {
    return IsOneOf(node, {Op::kIdentity, Op::kReadVariableOp, Op::kAssignSub});
  };
  for (const Value alias : Aliases(variable.output(), gives_value)) {
    for (const Node* reader : ReadersOf(alias)) {
      if (reader->op() == Op::kRealDiv && reader->input(0) == alias) return true;
    }
  }
  return false;
}

}  // namespace

std::optional<MovingAverage> MovingAverage::Of(Value statistic) {
  Averages found;
  const auto reshapes = [](const Node& node) { return HasTrait(node, kReshapes); };
  for (const Value alias : Aliases(Behind(statistic, kReshapes), reshapes)) {
    for (const Node* writer : AssignmentsOf(alias)) {
      found.push_back({writer->input(0).node, writer, {writer, 1}});
    }
    for (const Node* reader : ReadersOf(alias)) {
      if (reader->op() == Op::kSub && reader->input(1) == alias) FindDecrements(*reader, found);
      if (reader->op() == Op::kMul) FindWeightedSums(*reader, found);
    }
  }
  if (found.size() != 1) return std::nullopt;
  // The folded layer will read the variable, so that must not wait for the layer.
  const Node& variable = *found.front().variable;
  if (!variable.controls().empty() || IsBiasedAccumulator(variable)) return std::nullopt;
  return found.front();
}

}  // namespace graphfold
