#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/ir/graph.h"

namespace graphfold {

// What never runs, once some Switch nodes are known to take one side.
class DeadBranches {
 public:
  // The output that each Switch gives its value to.
  using Choices = absl::flat_hash_map<const Node*, int>;

  // Leaves out the choices whose dead side cannot be removed: it holds an input or an
  // output, a Merge tells which side ran, or a loop that does run depends on it.
  DeadBranches(const Graph& graph, Choices choices);

  const Choices& choices() const { return choices_; }
  bool IsDead(const Node& node) const { return dead_[node.id()]; }
  bool IsDead(Value value) const;

 private:
  void Propagate(const NodeList& order);
  bool MustStay(const Node& node) const;
  void GiveUpChoicesBehind(NodeList nodes);

  Choices choices_;
  std::vector<bool> dead_;
};

}  // namespace graphfold
