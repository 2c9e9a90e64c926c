#pragma once

#include <cstdint>
#include <vector>

#include "passes/graph/graph.h"

namespace graphfold {

// What waiting for a node can mean, besides making it run.
enum Guard : uint8_t {
  // It picks a branch, or fixes a loop frame.
  kControlFlow = 1,
  // It comes after a read of a variable, or a random draw.
  kReadsState = 2,
  // It comes after any other side effect, or a check.
  kWritesState = 4,
  kAnyGuard = kControlFlow | kReadsState | kWritesState,
};

// The guards that a node of this op brings itself.
int GuardsOf(const OpDef& def);

// The guards of each node: its own, and those of all that it depends on.
class Guards {
 public:
  explicit Guards(const Graph& graph);

  // Whether `node` has one of `guards`. A node that was added since has all.
  bool Has(const Node& node, int guards = kAnyGuard) const {
    return node.id() >= std::ssize(guards_) || (guards_[node.id()] & guards) != 0;
  }

 private:
  std::vector<uint8_t> guards_;
};

}  // namespace graphfold
