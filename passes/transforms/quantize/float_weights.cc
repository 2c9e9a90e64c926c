#include "passes/transforms/quantize/float_weights.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "passes/base/status_macros.h"

namespace graphfold {

absl::StatusOr<std::optional<FloatWeights>> FloatWeights::Of(const Node& node, int64_t minimum_size,
                                                             const MemoryBudget& budget) {
  const StoredTensor* stored = node.value();
  if (stored == nullptr || node.opaque() || stored->dtype() != DType::kFloat) return std::nullopt;
  const int64_t size = ElementCount(stored->shape()).value_or(0);
  if (size == 0 || size < minimum_size || stored->stored_bytes() < stored->dense_bytes()) {
    return std::nullopt;
  }
  GF_ASSIGN_OR_RETURN(Tensor tensor, stored->Load(budget));
  const auto first = tensor.Get<float>(0);
  FloatWeights weights{std::move(tensor), first, first};
  for (int64_t i = 0; i < size; ++i) {
    const auto value = weights.tensor.Get<float>(i);
    weights.min = std::min(weights.min, value);
    weights.max = std::max(weights.max, value);
    weights.finite &= std::isfinite(value);
  }
  weights.finite &= std::isfinite(weights.max - weights.min);
  return weights;
}

}  // namespace graphfold
