#include <cmath>
#include <cstring>
#include <utility>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/quantize/float_weights.h"

namespace graphfold {
namespace {

// Smaller constants are seldom weights.
constexpr int64_t kMinimumSize = 16;

// Each value moves to the middle of its step. The arithmetic is in float, so that the
// bits are those of the Graph Transform Tool.
absl::StatusOr<Tensor> Rounded(const FloatWeights& weights, float step,
                               const MemoryBudget& budget) {
  const Tensor& tensor = weights.tensor;
  GF_ASSIGN_OR_RETURN(Buffer bytes, budget.Allocate(tensor.bytes().size()));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const float index = std::floor((tensor.Get<float>(i) - weights.min) / step);
    const float value = weights.min + step * (index + 0.5F);
    std::memcpy(bytes.data() + i * sizeof(float), &value, sizeof(float));
  }
  return Tensor::View(DType::kFloat, tensor.shape(), std::move(bytes).Freeze());
}

}  // namespace

absl::Status RoundWeights(PassContext& context) {
  const int64_t num_steps = *context.arguments().Int("num_steps");
  if (num_steps < 1) return InvalidArgument("num_steps must be 1 or more");
  const MemoryBudget& budget = context.resources().budget;
  for (const Node* node : context.graph().Nodes()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    GF_ASSIGN_OR_RETURN(const auto weights, FloatWeights::Of(*node, kMinimumSize, budget));
    if (!weights) continue;
    const float step = (weights->max - weights->min) / static_cast<float>(num_steps);
    // The largest value moves up by half a step.
    if (!weights->finite || !std::isfinite(weights->max - weights->min + step) ||
        !std::isfinite(weights->max + step)) {
      context.Missed(*node, Because("its values have no finite range"));
    } else if (step > 0) {
      GF_ASSIGN_OR_RETURN(const Tensor rounded, Rounded(*weights, step, budget));
      context.rewriter().Begin("round_weights", *node);
      context.rewriter().SetAttr(*node, "value", AttrValue::OfTensor(rounded));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
