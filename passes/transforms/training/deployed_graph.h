#pragma once

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {

// The part of a training graph that a converted model runs for each sample: the *activations*
// between the inputs and the outputs. Weights, shapes, random numbers and the statistics of a batch
// are not among them, nor is what only a loss or an update needs.
//
// It describes the graph as it was when this object was made.
class DeployedGraph {
 public:
  explicit DeployedGraph(PassContext& context);

  // Producers first.
  const NodeList& nodes() const { return nodes_; }
  bool IsActivation(Value value) const { return activations_[value.node->id()]; }
  bool IsOutput(Value value) const { return outputs_.contains(value); }
  // Whether `node` mixes random numbers into an activation, as a dropout does.
  bool AddsNoise(const Node& node) const;

  // The inputs of `node` through which an output gets an activation.
  std::vector<int> DataSlots(const Node& node) const;
  // The far ends of such edges.
  std::vector<Link> UsesOf(Value value) const;
  // The node at the end of the only one; null if there are others, or if `value` is an output.
  const Node* OnlyReaderOf(Value value) const;

 private:
  bool IsDataEdge(const Node& node, int slot) const;

  // By id.
  std::vector<bool> activations_;
  std::vector<bool> noise_;
  std::vector<bool> deployed_;
  absl::flat_hash_set<Value> deployed_values_;
  absl::flat_hash_set<Value> outputs_;
  NodeList nodes_;
};

}  // namespace graphfold
