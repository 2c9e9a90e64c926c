#include "passes/transforms/affine/weights.h"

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
// More ops than lie behind any weight.
constexpr size_t kMostWeightOps = 64;
// No factor between these can turn weights that matter into denormals, or denormals into such.
constexpr double kTinyFactor = 1e-12;
constexpr double kHugeFactor = 1e12;
// One task of the scan for overflow.
constexpr int64_t kElementsPerScan = int64_t{1} << 17;

const Node* QuantizationBehind(const Node* node) {
  for (int depth = 0; depth < kQuantizationDepth && node->input_count() > 0; ++depth) {
    if (HasTrait(*node, kQuantizes)) return node;
    node = node->input(0).node;
  }
  return nullptr;
}

// Whether `weights` is the result of a computation that an input takes part in. A search that
// runs long has left the few ops that prepare a weight.
bool IsComputedFromInputs(const Node& weights) {
  NodeList sources = {&weights};
  bool computes = false;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Node& node = *sources[i];
    if (i == kMostWeightOps || (computes && (node.fed() || node.op() == Op::kPlaceholder)))
      return true;
    computes |= node.op() != Op::kIdentity;
    // A branch or a loop reads a predicate besides the weight that it hands on.
    const int inputs = HasTrait(node, kControlFlow) ? 1 : node.input_count();
    for (const Input& input : node.inputs().subspan(0, inputs)) sources.push_back(input.node);
  }
  return false;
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
  const DType dtype = weights.dtype();
  std::vector<double> largest(scaling.factors.size());
  for (int64_t i = 0; i < weights.size();) {
    for (size_t channel = 0; channel < largest.size(); ++channel) {
      const bool is_huge = std::fabs(scaling.factors[channel]) > kHugeFactor;
      for (const int64_t end = i + scaling.inner; i < end; ++i) {
        const double magnitude = std::fabs(weights.DoubleAt(i));
        // The kernel took this weight for zero.
        if (is_huge && FlushDenormal(dtype, magnitude) < magnitude) return Reason::kPrecisionLoss;
        if (std::isfinite(magnitude)) largest[channel] = std::max(largest[channel], magnitude);
      }
    }
  }
  const FloatFormat format = FormatOf(dtype);
  // Below the smallest normal half, each halving loses a bit, and two may go. In the other
  // types all is lost there, so a channel's smaller weights need room above it too.
  const double floor = SmallestNormal(format) / (dtype == DType::kHalf ? 4 : Epsilon(format));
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
    if (source->opaque() && !HasTrait(*source, kTakesFeed))
      return Refusal{Reason::kValueFed, source};
    // A product of two activations, as in attention, is no layer, and freezing would not help.
    if (IsComputedFromInputs(*source)) return Refusal{Reason::kNoLayer, &layer};
    return Refusal{Reason::kWeightsNotConstant, source};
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
  if (checks_underflow || largest_factor > kHugeFactor ||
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
