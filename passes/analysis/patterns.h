#pragma once

#include <array>
#include <initializer_list>
#include <utility>

#include "passes/ir/graph.h"
#include "passes/ops/op_record.h"

// Small steps that matchers take.
namespace graphfold {

inline bool IsOneOf(const Node& node, std::initializer_list<Op> ops) {
  return std::ranges::find(ops, node.op()) != ops.end();
}

inline bool IsSum(const Node& node) { return HasTrait(node, kAdds); }

// The inputs of a binary op as they stand, and then swapped.
inline std::array<std::pair<Value, Value>, 2> BothOrders(const Node& node) {
  return {{{node.input(0), node.input(1)}, {node.input(1), node.input(0)}}};
}

// Follows first inputs for as long as the op is one of `ops`.
inline Value Behind(Value value, std::initializer_list<Op> ops) {
  while (IsOneOf(*value.node, ops)) value = value.node->input(0);
  return value;
}

// The same for ops that have one of `traits`.
inline Value Behind(Value value, uint32_t traits) {
  while (HasTrait(*value.node, traits)) value = value.node->input(0);
  return value;
}

// The nodes that read `value`, once for each edge.
inline NodeList ReadersOf(Value value) {
  NodeList readers;
  for (const Link& use : value.node->uses()) {
    if (use.node->input(use.slot) == value) readers.push_back(use.node);
  }
  return readers;
}

}  // namespace graphfold
