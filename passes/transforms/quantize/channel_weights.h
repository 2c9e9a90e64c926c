#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/base/resources.h"
#include "passes/ir/node.h"

namespace graphfold {

// How to round float weights that are seen as [taps, rows, channels, inner].
struct Rounding {
  // The weights under a filter's taps meet similar inputs, so their errors are made to cancel.
  int64_t taps = 1;
  int64_t channels = 1;
  int64_t inner = 1;
  // The results are the multiples of `stride` up to this.
  int largest = 127;
  int stride = 1;
  // For each channel, the smallest step that it may have; or empty.
  std::vector<double> least_steps;
};

// Weights as 8-bit integers, and the size of a step for each channel.
struct ChannelWeights {
  // `weights` must be finite floats.
  static absl::StatusOr<ChannelWeights> Of(const Tensor& weights, const Rounding& rounding,
                                           const Resources& resources);

  // The floats that they stand for, less `subtrahend` if there is one.
  absl::StatusOr<Tensor> Floats(const Resources& resources,
                                const Tensor* subtrahend = nullptr) const;

  // Of type int8.
  Tensor integers;
  std::vector<float> steps;
  int64_t inner = 1;
};

// What to add to each output channel of `layer`, so that rounding its weights leaves their means as
// they were. Empty unless `input_means` fit the layer.
absl::StatusOr<std::vector<float>> BiasCorrection(const Node& layer, const Tensor& weights,
                                                  const ChannelWeights& rounded,
                                                  absl::Span<const double> input_means,
                                                  const Resources& resources);

}  // namespace graphfold
