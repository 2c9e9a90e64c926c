#pragma once

#include <vector>

#include "passes/transforms/quantize/noise_meter.h"

namespace graphfold {

struct Int8Goal {
  Int8Cpu cpu;
  double min_sqnr;
  // How many of the last samples have set no range.
  size_t test_samples;
};

struct Int8Choice {
  Int8Plan plan;
  // Of the plan, on the test samples.
  Noise noise;
  // The mean of NoiseMeter::MeasureEach(), for the layers that are large enough to gain.
  absl::flat_hash_map<const Int8Layer*, double> ratios;
  // Those that stay in float for their noise.
  std::vector<const Int8Layer*> noisy;
};

// Leaves the noisiest of `layers` in float until each sample holds `min_sqnr`, and with them those
// that are too small to gain.
absl::StatusOr<Int8Choice> ChooseInt8Layers(const std::vector<Int8Layer>& layers,
                                            const Int8Goal& goal, const NoiseMeter& meter);

}  // namespace graphfold
