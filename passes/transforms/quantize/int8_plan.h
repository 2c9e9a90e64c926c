#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/transforms/quantize/int8_candidates.h"

namespace graphfold {

// Some layers that are to be int8, and how values pass between them.
class Int8Plan {
 public:
  // Each must come after those that it reads, and outlive the plan.
  explicit Int8Plan(std::vector<const Int8Layer*> layers);

  const std::vector<const Int8Layer*>& layers() const { return layers_; }
  // The layer that gives `value` in 8 bits; or null.
  const Int8Layer* ProducerOf(Value value) const;
  // That of its sum, if the output is only a summand. Otherwise the layer's own.
  const Int8Format& OutputFormatOf(const Int8Layer& layer) const;
  // Whether `value` comes in this format, so that nothing has to convert it.
  bool Gives(Value value, const Int8Format& format) const;

  // The plan without `unwanted`.
  Int8Plan Without(absl::Span<const Int8Layer* const> unwanted) const;
  // The plan without the layers that gain less than the conversions around them cost.
  Int8Plan Profitable(Int8Cpu cpu) const;

 private:
  double ConversionTime(Value value, double size) const;
  std::vector<std::vector<const Int8Layer*>> Regions() const;
  void Remove(const Int8Layer& layer);
  void Restore(const Int8Layer& layer);
  double TimeSavedBy(absl::Span<const Int8Layer* const> layers, Int8Cpu cpu);

  std::vector<const Int8Layer*> layers_;
  absl::flat_hash_map<Value, const Int8Layer*> producers_;
  // The layers that read each value, as their input or their summand.
  absl::flat_hash_map<Value, std::vector<const Int8Layer*>> readers_;
};

// The nanoseconds that TensorFlow saves on one sample if it runs `layer` in int8.
double TimeSavedByKernel(const Int8Layer& layer, Int8Cpu cpu);

}  // namespace graphfold
