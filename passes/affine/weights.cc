#include "passes/affine/weights.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "passes/kernels/scale.h"

namespace graphfold {
namespace {

// A short list of values is spelled out up to this size.
constexpr size_t kLargestSpelledOut = size_t{16} << 20;
constexpr size_t kLargestListGrowth = 8;
// How far behind a layer its quantization may stand.
constexpr int kQuantizationDepth = 8;
// No factor above this can push a float's weights out of its range.
constexpr double kTinyFactor = 1e-12;
// One task of the scan for overflow.
constexpr int64_t kElementsPerScan = int64_t{1} << 20;

const Node* QuantizationBehind(const Node* node) {
  for (int depth = 0; depth < kQuantizationDepth && node->input_count() > 0; ++depth) {
    if (IsQuantization(node->op())) return node;
    node = node->input(0).node;
  }
  return nullptr;
}

double LargestMagnitude(const Tensor& weights, const Resources& resources) {
  const FloatFormat format = FormatOf(weights.dtype());
  std::vector<double> parts((weights.size() + kElementsPerScan - 1) / kElementsPerScan);
  resources.parallel_for(parts.size(), [&](size_t part) {
    if (!resources.cancellation.Check().ok()) return;
    const auto first = static_cast<int64_t>(part) * kElementsPerScan;
    parts[part] = LargestFiniteMagnitude(format, weights.bytes().data() + first * SizeOf(format),
                                         std::min(kElementsPerScan, weights.size() - first));
  });
  return std::ranges::max(parts);
}

// Looks at each channel by itself.
std::optional<Reason> RangeFault(const Tensor& weights, const ChannelFactors& scaling,
                                 bool checks_underflow) {
  std::vector<double> largest(scaling.factors.size());
  for (int64_t i = 0; i < weights.size();) {
    for (double& channel : largest) {
      for (const int64_t end = i + scaling.inner; i < end; ++i) {
        const double magnitude = std::fabs(weights.DoubleAt(i));
        if (std::isfinite(magnitude)) channel = std::max(channel, magnitude);
      }
    }
  }
  const FloatFormat format = FormatOf(weights.dtype());
  // Below the smallest normal value, each halving loses a bit. Two may go.
  const double floor = SmallestNormal(format) / 4;
  for (size_t channel = 0; channel < largest.size(); ++channel) {
    const double factor = std::fabs(scaling.factors[channel]);
    const double scaled = largest[channel] * factor;
    if (scaled > LargestFinite(format)) return Reason::kNotFinite;
    if (checks_underflow && factor > 0 && scaled < std::min(floor, largest[channel] / 4)) {
      return Reason::kPrecisionLoss;
    }
  }
  return std::nullopt;
}

}  // namespace

OrRefusal<ConstantValue> WeightsOf(const Node& layer, int slot, DType dtype, PassContext& context) {
  const Node* source = layer.input(slot).node;
  std::optional<ConstantValue> weights = context.constants().Find(layer.input(slot));
  if (!weights) {
    if (const Node* quantizer = QuantizationBehind(source))
      return Refusal{Reason::kWeightsQuantized, quantizer};
    return Refusal{source->fed() && !IsPlaceholder(source->op()) ? Reason::kValueFed
                                                                 : Reason::kWeightsNotConstant,
                   source};
  }
  const StoredTensor& stored = weights->stored;
  if (stored.dtype() != dtype || stored.dense_bytes() == 0)
    return Refusal{Reason::kMalformed, source};
  if (stored.dense_bytes() >
      std::max(kLargestSpelledOut, kLargestListGrowth * stored.stored_bytes())) {
    return Refusal{Reason::kTooLarge, source};
  }
  return *std::move(weights);
}

OrRefusal<StoredTensor> ScaledWeights(const Node& layer, const StoredTensor& weights,
                                      ChannelFactors scaling, const Resources& resources) {
  const Refusal too_large{Reason::kTooLarge, &layer};
  absl::StatusOr<StoredTensor> scaled = weights.Scaled(std::move(scaling), resources.budget);
  if (!scaled.ok()) return too_large;
  const auto [source, factors] = scaled->Unscaled();
  double largest_factor = 0;
  for (const double factor : factors.factors)
    largest_factor = std::max(largest_factor, std::fabs(factor));
  // Half has so little range that ordinary factors can push a channel out of it.
  const bool checks_underflow = source.dtype() == DType::kHalf || largest_factor < kTinyFactor;
  if (checks_underflow ||
      (largest_factor > 1 && largest_factor * LargestMagnitude(source, resources) >
                                 LargestFinite(FormatOf(source.dtype())))) {
    if (const auto fault = RangeFault(source, factors, checks_underflow))
      return Refusal{*fault, &layer};
  }
  return *std::move(scaled);
}

const Node* ExclusiveSource(const Node& layer, int slot) {
  const Node* exclusive = nullptr;
  for (const Node* node = layer.input(slot).node;
       !node->pinned() && node->uses().size() == 1 && node->output_count() == 1;
       node = node->input(0).node) {
    exclusive = node;
    if (node->op() != Op::kIdentity || !AnchorsOf(*node).empty()) break;
  }
  return exclusive;
}

}  // namespace graphfold
