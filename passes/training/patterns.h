#pragma once

#include <array>
#include <initializer_list>
#include <utility>

#include "passes/graph/graph.h"

// Small steps that the matchers of both training passes take.
namespace graphfold {

inline bool IsOneOf(const Node& node, std::initializer_list<Op> ops) {
  return std::ranges::find(ops, node.op()) != ops.end();
}

inline bool IsSum(const Node& node) { return IsOneOf(node, {Op::kAdd, Op::kAddV2}); }

// The inputs of a binary op as they stand, and then swapped.
inline std::array<std::pair<Value, Value>, 2> BothOrders(const Node& node) {
  return {{{node.input(0), node.input(1)}, {node.input(1), node.input(0)}}};
}

// Follows first inputs for as long as the op is one of `ops`.
inline Value Behind(Value value, std::initializer_list<Op> ops) {
  while (IsOneOf(*value.node, ops)) value = value.node->input(0);
  return value;
}

// Ops that keep the elements of their first input, in order.
inline constexpr std::initializer_list<Op> kReshapingOps = {Op::kIdentity, Op::kReshape,
                                                            Op::kSqueeze, Op::kExpandDims};

// The nodes that read `value`, once for each edge.
inline NodeList ReadersOf(Value value) {
  NodeList readers;
  for (const Link& use : value.node->uses()) {
    if (use.node->input(use.slot) == value) readers.push_back(use.node);
  }
  return readers;
}

}  // namespace graphfold
