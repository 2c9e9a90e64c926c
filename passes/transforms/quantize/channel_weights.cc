#include "passes/transforms/quantize/channel_weights.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "passes/base/status_macros.h"
#include "passes/ops/floats.h"
#include "passes/transforms/affine/layers.h"

namespace graphfold {
namespace {

// Calls `visit(index, channel)` for the first `count` weights.
template <typename Visit>
void ForEachWeight(int64_t count, int64_t channels, int64_t inner, Visit visit) {
  for (int64_t at = 0; at < count;) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (const int64_t end = at + inner; at < end; ++at) visit(at, channel);
    }
  }
}

// Unlike std::nearbyint, this needs no call. It holds below 2^22.
float Nearest(float value) {
  constexpr float kNoFraction = 12582912;
  return value + kNoFraction - kNoFraction;
}

// Rounds to nearest, and then the other way where that costs least, until the errors cancel.
void RoundTogether(const std::vector<float>& exact, float largest, std::vector<float>& whole) {
  float excess = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    whole[i] = Nearest(exact[i]);
    excess += whole[i] - exact[i];
  }
  while (std::fabs(excess) > 0.5F) {
    const float direction = excess > 0 ? 1 : -1;
    float worst = 0;
    float* flipped = nullptr;
    for (size_t i = 0; i < exact.size(); ++i) {
      const float error = (whole[i] - exact[i]) * direction;
      if (error <= worst || std::fabs(whole[i] - direction) > largest) continue;
      worst = error;
      flipped = &whole[i];
    }
    if (flipped == nullptr) return;
    *flipped -= direction;
    excess -= direction;
  }
}

std::vector<float> StepsFor(const Tensor& weights, const Rounding& rounding) {
  // A channel of zeros needs a step too, whose products with other steps are still normal floats.
  constexpr double kLeastStep = 1e-15;
  std::vector<float> steps(rounding.channels);
  ForEachWeight(weights.size(), rounding.channels, rounding.inner,
                [&](int64_t at, int64_t channel) {
                  steps[channel] = std::max(steps[channel], std::fabs(weights.Get<float>(at)));
                });
  for (size_t channel = 0; channel < steps.size(); ++channel) {
    const double least = rounding.least_steps.empty() ? 0 : rounding.least_steps[channel];
    const double step = static_cast<double>(steps[channel]) / rounding.largest;
    steps[channel] = static_cast<float>(std::max({step, least, kLeastStep}));
    // A mask may hold the lowest float, which a step that was rounded up would make infinite.
    if (std::isinf(steps[channel] * static_cast<float>(rounding.largest)))
      steps[channel] = std::nextafter(steps[channel], 0.0F);
  }
  return steps;
}

}  // namespace

absl::StatusOr<ChannelWeights> ChannelWeights::Of(const Tensor& weights, const Rounding& rounding,
                                                  const Resources& resources) {
  GF_RETURN_IF_ERROR(resources.cancellation.Check());
  std::vector<float> steps = StepsFor(weights, rounding);
  GF_ASSIGN_OR_RETURN(Buffer bytes, resources.budget.Allocate(weights.size()));
  const int64_t per_tap = weights.size() / rounding.taps;
  const auto stride = static_cast<float>(rounding.stride);
  const float largest = static_cast<float>(rounding.largest) / stride;
  std::vector<float> exact(rounding.taps);
  std::vector<float> whole(rounding.taps);
  ForEachWeight(per_tap, rounding.channels, rounding.inner, [&](int64_t at, int64_t channel) {
    for (int64_t tap = 0; tap < rounding.taps; ++tap)
      exact[tap] = weights.Get<float>(tap * per_tap + at) / (steps[channel] * stride);
    RoundTogether(exact, largest, whole);
    for (int64_t tap = 0; tap < rounding.taps; ++tap)
      bytes.data()[tap * per_tap + at] = static_cast<char>(static_cast<int>(whole[tap] * stride));
  });
  GF_ASSIGN_OR_RETURN(Tensor integers,
                      Tensor::View(DType::kInt8, weights.shape(), std::move(bytes).Freeze()));
  return ChannelWeights{std::move(integers), std::move(steps), rounding.inner};
}

absl::StatusOr<Tensor> ChannelWeights::Floats(const Resources& resources,
                                              const Tensor* subtrahend) const {
  std::optional<Tensor> floats = MakeFloats(integers.shape(), resources, [&](float* out) {
    ForEachWeight(integers.size(), std::ssize(steps), inner, [&](int64_t at, int64_t channel) {
      out[at] = static_cast<float>(integers.Get<int8_t>(at)) * steps[channel];
      if (subtrahend != nullptr) out[at] -= subtrahend->Get<float>(at);
    });
  });
  if (floats) return *std::move(floats);
  GF_RETURN_IF_ERROR(resources.cancellation.Check());
  return resources.budget.FirstRefusal();
}

absl::StatusOr<std::vector<float>> BiasCorrection(const Node& layer, const Tensor& weights,
                                                  const ChannelWeights& rounded,
                                                  absl::Span<const double> input_means,
                                                  const Resources& resources) {
  std::vector<float> correction;
  const std::optional<Layer> view = Layer::Of(layer);
  const auto is_finite = [](double mean) { return std::isfinite(mean); };
  if (!view || !view->RespondsToMeans(weights.shape(), std::ssize(input_means)) ||
      !std::ranges::all_of(input_means, is_finite)) {
    return correction;
  }
  GF_ASSIGN_OR_RETURN(const Tensor errors, rounded.Floats(resources, &weights));
  for (const double added : view->ResponseTo(errors, input_means))
    correction.push_back(static_cast<float>(-added));
  return correction;
}

}  // namespace graphfold
