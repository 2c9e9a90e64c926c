#pragma once

#include <cstddef>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/ir/function.h"

namespace graphfold {

// Says which calls are to stay calls. One instance serves a pass in all the graphs of a module.
class InliningPolicy {
 public:
  InliningPolicy(const Module* module, int max_nesting)
      : module_(module), max_nesting_(max_nesting) {}

  // A few functions that each call the next twice stand for more nodes than could be made in any
  // time. If inlining `calls`, all of one graph, would multiply the nodes that their functions
  // store, then those functions stay wherever they are called.
  void WeighGrowth(const NodeList& calls);

  // What completes "because"; null if `call` is to be replaced with `body`.
  const char* Obstacle(const Node& call, Function& callee, const Body& body);

 private:
  // How many nodes a call grows into, with the calls that it makes in turn.
  size_t GrowthOf(Function& function, int depth);
  bool OwnsState(Function& function, const Body& body);

  const Module* module_;
  int max_nesting_;
  absl::flat_hash_map<const Function*, size_t> growth_;
  absl::flat_hash_map<const Function*, bool> owns_state_;
  absl::flat_hash_set<const Function*> too_large_;
};

}  // namespace graphfold
