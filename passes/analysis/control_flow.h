#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "passes/ir/graph.h"

namespace graphfold {

// What waiting for a node can mean, besides making it run.
enum Guard : uint8_t {
  // It picks a branch, or fixes a loop frame.
  kInControlFlow = 1,
  // It comes after a read of a variable, or a random draw.
  kReadsState = 2,
  // It comes after any other side effect, or a check.
  kWritesState = 4,
  kAnyGuard = kInControlFlow | kReadsState | kWritesState,
};

// Where each node lies among the branches and loops of TensorFlow 1, and what it comes after.
// It describes the graph as it was when this object was made.
class ControlFlow {
 public:
  explicit ControlFlow(const Graph& graph);

  // Whether `node`, or anything that it depends on, brings one of `guards`. A node that was added
  // since has all.
  bool HasGuard(const Node& node, int guards = kAnyGuard) const {
    return node.id() >= std::ssize(places_) || (places_[node.id()].guards & guards) != 0;
  }

  // Whether `node` lies in as many branches and loops as `other`, or more. A node that was added
  // since does not.
  bool IsAsDeepAs(const Node& node, const Node& other) const {
    return std::max(node.id(), other.id()) < std::ssize(places_) && DepthOf(node) >= DepthOf(other);
  }

  // For these two, `node` must be as old as this object.
  //
  // The Switch or Enter that opens the innermost branch or loop around `node`, or null.
  const Node* OpenerOf(const Node& node) const { return places_[node.id()].opener; }
  // A branch around the outputs of `node` counts 1. A loop counts 1 for its condition and 2 for
  // its body, which is a branch of the loop's frame.
  int DepthOf(const Node& node) const { return places_[node.id()].depth; }

 private:
  struct Place {
    const Node* opener = nullptr;
    int depth = 0;
    int guards = 0;
  };

  // The innermost place among the inputs of `node`, with the guards of them all.
  Place PlaceOfInputs(const Node& node) const;

  std::vector<Place> places_;
};

}  // namespace graphfold
