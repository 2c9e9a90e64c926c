#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "passes/kernels/steps.h"
#include "passes/runtime/interpreter.h"

namespace graphfold {

// What a float value is like on the model's data.
struct ValueStatistics {
  Interval range;
  // Of each index of its last axis; empty if they are not known.
  std::vector<double> means;
  // In the first sample.
  Shape shape;
  // Some rows along its last axis, from all over the samples, if it has means.
  std::vector<float> excerpt;
};

// For each index of the last axis, what rounding to `grid` adds on average. A channel that hardly
// varies is always rounded the same way.
std::vector<double> RoundingDrift(const ValueStatistics& value, const Grid& grid);

using Statistics = absl::flat_hash_map<Value, ValueStatistics>;

// Gathers the statistics of the float values that runs compute or read as data.
class StatisticsObserver final : public Observer {
 public:
  explicit StatisticsObserver(const Resources& resources) : resources_(resources) {}

  absl::Status BeforeNode(const Node& node, std::vector<Tensor>& inputs) override;
  absl::Status AfterNode(const Node& node, std::vector<Tensor>& outputs) override;

  // Only the values that layers read have means.
  Statistics Take() &&;

 private:
  absl::Status Widen(Value value, const Tensor& tensor);
  absl::Status AddToMeans(Value value, const Tensor& tensor);

  const Resources& resources_;
  // Until Take(), the means are sums of so many rows.
  Statistics statistics_;
  absl::flat_hash_map<Value, double> rows_;
};

// `tensor`, which must hold floats, for FloatsIn(). It fails only past a limit.
absl::StatusOr<Tensor> Aligned(const Tensor& tensor, const Resources& resources);

}  // namespace graphfold
