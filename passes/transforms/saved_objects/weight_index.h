#pragma once

#include <cstddef>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/ir/node.h"

namespace graphfold {

// Whether `node` is a Const that is worth storing once, or in a checkpoint. Integers of the widths
// that sizes have are left out, since XLA needs those as constants.
bool HoldsWeights(const Node& node);

// Gives equal arrays one number, without computing more of them than it takes to tell them apart.
class WeightIndex {
 public:
  // Numbers count up from 0. `tensor` must be an array.
  size_t NumberOf(const StoredTensor& tensor);

  const std::vector<StoredTensor>& tensors() const { return tensors_; }

 private:
  std::vector<StoredTensor> tensors_;
  absl::flat_hash_map<size_t, std::vector<size_t>> numbers_by_hash_;
};

}  // namespace graphfold
