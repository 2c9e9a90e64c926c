#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/runtime/interpreter.h"
#include "passes/transforms/quantize/int8_plan.h"

namespace graphfold {

// The sums of squares of some outputs, and of their errors.
class Noise {
 public:
  void Add(absl::Span<const Tensor> exact, absl::Span<const Tensor> noisy);
  void Add(const Noise& other);
  // Noise over signal, for the output where that is largest.
  double Ratio() const;

 private:
  std::vector<double> signals_;
  std::vector<double> errors_;
};

// Signal over noise in decibels, from Noise::Ratio(). It stays finite, and within 200 of 0.
double Decibels(double ratio);

// Runs the float graph with its values rounded as a plan's int8 ops would round them.
class NoiseMeter {
 public:
  using Group = absl::Span<const Int8Layer* const>;

  // `exact` has the values of `outputs` for each sample. `layers` must outlive the meter.
  static absl::StatusOr<NoiseMeter> Of(const Model& model, std::vector<Value> outputs,
                                       std::vector<Feeds> samples,
                                       std::vector<std::vector<Tensor>> exact,
                                       const std::vector<Int8Layer>& layers,
                                       const Resources& resources);

  size_t sample_count() const { return samples_.size(); }
  absl::StatusOr<Noise> Measure(const Int8Plan& plan, size_t sample) const;
  // For each group, the ratio if it alone is int8. That runs all that comes after the group.
  absl::StatusOr<std::vector<double>> MeasureEach(absl::Span<const Group> groups,
                                                  size_t sample) const;

 private:
  class Rounder;
  class Brancher;

  NoiseMeter(const Model& model, const Resources& resources)
      : model_(&model), resources_(&resources) {}

  absl::StatusOr<Noise> MeasureFrom(Feeds feeds, const Int8Plan& plan, size_t sample) const;

  const Model* model_;
  const Resources* resources_;
  std::vector<Value> outputs_;
  std::vector<Feeds> samples_;
  std::vector<std::vector<Tensor>> exact_;
  // Fed, they need not be loaded for each run.
  Feeds weights_;
  absl::flat_hash_map<const Int8Layer*, Tensor> rounded_weights_;
};

}  // namespace graphfold
