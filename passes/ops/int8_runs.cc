#include "passes/ops/int8_runs.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "passes/ops/floats.h"
#include "passes/ops/layer_runs.h"

namespace graphfold::run {
namespace {

bool IsSigned(const Tensor& tensor) { return tensor.dtype() == DType::kQint8; }
bool HoldsBytes(DType dtype) { return dtype == DType::kQint8 || dtype == DType::kQuint8; }

float IntegerAt(const Tensor& tensor, int64_t index) {
  return IsSigned(tensor) ? static_cast<float>(tensor.Get<int8_t>(index))
                          : static_cast<float>(tensor.Get<uint8_t>(index));
}

// Whether the inputs `slot` and the next hold so many lower and upper bounds.
bool HasBounds(const Evaluation& op, int slot, int64_t count = 1) {
  return op.inputs[slot].size() == count && op.inputs[slot + 1].size() == count;
}

float LimitOf(const Evaluation& op, int slot, int64_t index = 0) {
  return std::max(std::fabs(op.inputs[slot].Get<float>(index)),
                  std::fabs(op.inputs[slot + 1].Get<float>(index)));
}

float StepOf(const Evaluation& op, int slot, DType dtype) {
  return LimitOf(op, slot) / (dtype == DType::kQint8 ? 127.0F : 255.0F);
}

Tensors AsFloats(const Evaluation& op, const Tensor& integers, float step = 1, float origin = 0) {
  if (!HoldsBytes(integers.dtype())) return {};
  return MakeFloats(op, integers.shape(), [&](float* out) {
    for (int64_t i = 0; i < integers.size(); ++i) out[i] = IntegerAt(integers, i) * step + origin;
  });
}

// The output, with `steps(index)` rounded to even and saturated.
template <typename Steps>
Tensors Rounded(const Evaluation& op, Steps steps) {
  if (!HoldsBytes(op.node().output_type())) return {};
  const float low = op.node().output_type() == DType::kQint8 ? -128 : 0;
  int64_t index = 0;
  return op.Make(op.shapes[0], [&](char* out, int64_t count) {
    std::generate_n(out, count, [&] {
      const float clamped = std::min(std::max(low, steps(index++)), low + 255);
      return static_cast<char>(static_cast<int>(std::nearbyint(clamped)));
    });
    return true;
  });
}

// Runs a float kernel on the whole numbers in the first `count` inputs.
Tensors OnIntegers(const Evaluation& op, size_t count, Tensors (*kernel)(const Evaluation&)) {
  Tensors floats;
  for (const Tensor& input : op.inputs.first(count))
    std::ranges::move(AsFloats(op, input), std::back_inserter(floats));
  if (floats.size() < count) return {};
  return kernel({op.operands, floats, op.shapes, op.most_bytes, op.resources});
}

}  // namespace

Tensors Quantize(const Evaluation& op) {
  const Node& node = op.node();
  if (node.StringAttr("mode") != "SCALED" || node.StringAttr("round_mode") != "HALF_TO_EVEN" ||
      node.BoolAttr("narrow_range") == true || !HasBounds(op, 1)) {
    return {};
  }
  const float per_unit = (node.output_type() == DType::kQint8 ? 127.5F : 255.0F) / LimitOf(op, 1);
  return Rounded(op, [&](int64_t i) { return op.inputs[0].Get<float>(i) * per_unit; });
}

Tensors Dequantize(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  if (op.node().output_type() != DType::kFloat || !HasBounds(op, 1)) return {};
  if (op.node().StringAttr("mode") == "SCALED")
    return AsFloats(op, input, StepOf(op, 1, input.dtype()));
  float low = op.inputs[1].Get<float>(0);
  const float step = (op.inputs[2].Get<float>(0) - low) / 255;
  if (op.node().StringAttr("mode") == "MIN_FIRST" && step > 0) low = std::round(low / step) * step;
  return AsFloats(op, input, step, low + (IsSigned(input) ? 128 * step : 0));
}

Tensors ConvolveInt8(const Evaluation& op) {
  constexpr int kInputRange = 3;
  constexpr int kFilterRange = 5;
  constexpr int kOutputRange = 7;
  constexpr int kSummand = 9;
  const Tensor& bias = op.inputs[2];
  const int64_t channels = op.shapes[0].back();
  const bool has_summand = op.inputs.size() > kSummand;
  if (bias.dtype() != DType::kFloat || bias.size() != channels || !HasBounds(op, kInputRange) ||
      !HasBounds(op, kFilterRange, channels) || !HasBounds(op, kOutputRange)) {
    return {};
  }
  if (has_summand &&
      (op.inputs[kSummand].dtype() != DType::kQuint8 ||
       op.inputs[kSummand].shape() != op.shapes[0] || !HasBounds(op, kSummand + 1))) {
    return {};
  }
  const bool is_depthwise =
      op.node().op() == Op::kQuantizedDepthwiseConv2DWithBiasAndReluAndRequantize;
  const Tensors sums = OnIntegers(op, 2, is_depthwise ? ConvolveDepthwise : Convolve);
  if (sums.empty()) return {};
  const float input_step = StepOf(op, kInputRange, op.inputs[0].dtype());
  const float summand_step = has_summand ? StepOf(op, kSummand + 1, DType::kQuint8) : 0;
  const float output_step = StepOf(op, kOutputRange, op.node().output_type());
  return Rounded(op, [&](int64_t i) {
    const float step = input_step * (LimitOf(op, kFilterRange, i % channels) / 127);
    const float summand = has_summand ? IntegerAt(op.inputs[kSummand], i) * summand_step : 0;
    return (sums[0].Get<float>(i) * step + bias.Get<float>(i % channels) + summand) / output_step;
  });
}

Tensors PoolInt8(const Evaluation& op) {
  const Tensors pooled =
      OnIntegers(op, 1, op.node().op() == Op::kQuantizedMaxPool ? PoolLargest : PoolAverage);
  if (pooled.empty()) return {};
  return Rounded(op, [&](int64_t i) { return pooled[0].Get<float>(i); });
}

}  // namespace graphfold::run
