#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "passes/ir/function.h"
#include "passes/transforms/saved_objects/weight_index.h"

namespace graphfold {

// Finds functions that differ only in the names of their nodes.
class EqualFunctions {
 public:
  EqualFunctions(Module& module, WeightIndex& weights, int max_nesting)
      : module_(module), weights_(weights), max_nesting_(max_nesting) {}

  // The first function that was seen to equal `function`. On the way, the calls in its body are
  // pointed at the first of their kinds.
  Function& FirstEqual(Function& function, int depth = 0);

 private:
  std::string Describe(Function& function, const Body& body);
  std::string Describe(const Node& node);

  Module& module_;
  WeightIndex& weights_;
  int max_nesting_;
  absl::flat_hash_map<const Function*, Function*> first_equal_;
  absl::flat_hash_map<std::string, Function*> by_description_;
};

}  // namespace graphfold
