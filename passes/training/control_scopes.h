#pragma once

#include <vector>

#include "passes/graph/graph.h"

namespace graphfold {

// Which nodes lie inside a branch or loop of TensorFlow 1. The training passes
// leave those alone: a MetaGraph lists the members of each for the sake of
// gradients, and a new node would be missing from that list.
class ControlScopes {
 public:
  explicit ControlScopes(const Graph& graph);

  // The Switch or Enter that opens the innermost one around `node`, or null.
  // `node` must be as old as this object.
  const Node* OpenerOf(const Node& node) const { return scopes_[node.id()].opener; }

 private:
  struct Scope {
    const Node* opener = nullptr;
    int depth = 0;
  };

  Scope InnermostAmongInputs(const Node& node) const;

  std::vector<Scope> scopes_;
};

}  // namespace graphfold
