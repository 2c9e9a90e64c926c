#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/quantize/float_weights.h"
#include "passes/transforms/quantize/weights_per_channel.h"

namespace graphfold {
namespace {

// q = round(w * s) - round(min * s) with s = 255 / (max - min), which Dequantize's
// MIN_FIRST mode undoes. Zero stays exactly zero.
absl::StatusOr<Tensor> Quantized(const Tensor& weights, float min, float max,
                                 const MemoryBudget& budget) {
  GF_ASSIGN_OR_RETURN(Buffer bytes, budget.Allocate(weights.size()));
  const double scale = 255.0 / (max - min);
  const double offset = std::round(min * scale);
  for (int64_t i = 0; i < weights.size(); ++i) {
    const double step = std::clamp(std::round(weights.Get<float>(i) * scale) - offset, 0.0, 255.0);
    bytes.data()[i] = static_cast<char>(static_cast<uint8_t>(step));
  }
  return Tensor::View(DType::kQuint8, weights.shape(), std::move(bytes).Freeze());
}

absl::Status Quantize(const Node& node, const FloatWeights& weights, PassContext& context) {
  const float min = std::min(weights.min, 0.0F);
  const float max = weights.min == 0 && weights.max == 0 ? 1.0F : std::max(weights.max, 0.0F);
  GF_ASSIGN_OR_RETURN(const Tensor steps,
                      Quantized(weights.tensor, min, max, context.resources().budget));
  Rewriter& rewriter = context.rewriter();
  rewriter.Begin("quantize_weights", node);
  const auto add = [&](absl::string_view suffix, const Tensor& value) {
    const Node& constant =
        rewriter.Add(absl::StrCat(node.name(), suffix), Constant(value), node.device());
    rewriter.AddControls(constant, NodesOf(node.controls()));
    return constant.output();
  };
  rewriter.Redefine(
      node, {Op::kDequantize,
             {add("_quantized_const", steps),
              add("_quantized_min", Tensor::OfDoubles(DType::kFloat, {}, {min})),
              add("_quantized_max", Tensor::OfDoubles(DType::kFloat, {}, {max}))},
             {{"T", AttrValue::Type(DType::kQuint8)}, {"mode", AttrValue::String("MIN_FIRST")}}});
  return absl::OkStatus();
}

}  // namespace

// Const => Dequantize(8-bit Const, min, max).
absl::Status QuantizeWeights(PassContext& context) {
  const int64_t minimum_size = *context.arguments().Int("minimum_size");
  if (minimum_size < 0) return InvalidArgument("minimum_size must not be negative");
  if (*context.arguments().Bool("per_channel"))
    return QuantizeWeightsPerChannel(minimum_size, context);
  for (const Node* node : context.graph().Nodes()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    // A scalar would become two scalars and more, and the ranges of an earlier run are scalars.
    GF_ASSIGN_OR_RETURN(
        const auto weights,
        FloatWeights::Of(*node, std::max<int64_t>(minimum_size, 2), context.resources().budget));
    if (!weights) continue;
    if (weights->finite) {
      GF_RETURN_IF_ERROR(Quantize(*node, *weights, context));
    } else {
      context.Missed(*node, Because("its values have no finite range"));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
