#include "passes/training/moving_average.h"

#include <vector>

#include "passes/training/patterns.h"
#include "passes/training/variables.h"

namespace graphfold {
namespace {

using Averages = std::vector<MovingAverage>;

// `value`, and all that the ops `carriers` make of it.
std::vector<Value> Aliases(Value value, std::initializer_list<Op> carriers) {
  std::vector<Value> aliases = {value};
  for (size_t i = 0; i < aliases.size(); ++i) {
    for (const Link& use : aliases[i].node->uses()) {
      if (use.slot == 0 && use.node->input(0) == aliases[i] && IsOneOf(*use.node, carriers)) {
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
    return !IsOneOf(*node, ops) || node->input(1) != value || !IsVariable(*node->input(0).node);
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
        found.push_back({variable, {product.node, 1 - product.slot}, /*valve_is_rate=*/true});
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
        found.push_back({variable, {writer, 1}});
      }
    }
  }
}

// With zero debiasing, the statistic goes to a hidden variable, and the average is
// that divided by a correction.
bool IsBiasedAccumulator(const Node& variable) {
  for (const Value alias :
       Aliases(variable.output(), {Op::kIdentity, Op::kReadVariableOp, Op::kAssignSub})) {
    for (const Node* reader : ReadersOf(alias)) {
      if (reader->op() == Op::kRealDiv && reader->input(0) == alias) return true;
    }
  }
  return false;
}

}  // namespace

std::optional<MovingAverage> MovingAverage::Of(Value statistic) {
  Averages found;
  for (const Value alias : Aliases(Behind(statistic, kReshapingOps), kReshapingOps)) {
    for (const Node* writer : AssignmentsOf(alias)) {
      found.push_back({writer->input(0).node, {writer, 1}});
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
