#include "passes/transforms/quantize/statistics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ops/floats.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

constexpr int64_t kExcerptRowsPerRun = 128;
constexpr int64_t kLongestExcerpt = 1 << 16;

void ExtendExcerpt(const Tensor& floats, std::vector<float>& excerpt) {
  // A large prime, so that the rows are of no single column of a picture.
  constexpr int64_t kStride = 1'000'003;
  const int64_t channels = floats.shape().back();
  const int64_t rows = floats.size() / channels;
  const int64_t room = (kLongestExcerpt - std::ssize(excerpt)) / channels;
  const int64_t taken = std::min({rows, room, 1 + room / 4, kExcerptRowsPerRun});
  for (int64_t i = 1; i <= taken; ++i) {
    const float* row = FloatsIn(floats) + i * kStride % rows * channels;
    excerpt.insert(excerpt.end(), row, row + channels);
  }
}

}  // namespace

std::vector<double> RoundingDrift(const ValueStatistics& value, const Grid& grid) {
  std::vector<double> drifts(value.means.size());
  if (value.excerpt.empty()) return drifts;
  std::vector<float> snapped(value.excerpt.size());
  SnapToGrid(grid, value.excerpt.data(), std::ssize(snapped), snapped.data());
  const double rows = static_cast<double>(snapped.size()) / static_cast<double>(drifts.size());
  // A value beyond the range says nothing of rounding.
  const float half_step = grid.step / 2;
  for (size_t i = 0; i < snapped.size(); ++i) {
    const float error = std::clamp(snapped[i] - value.excerpt[i], -half_step, half_step);
    drifts[i % drifts.size()] += error / rows;
  }
  // Chance alone gives up to two deviations of the mean of even errors.
  const double chance = 2 * grid.step / std::sqrt(12 * rows);
  for (double& drift : drifts) drift = std::fabs(drift) > chance ? drift : 0;
  return drifts;
}

absl::StatusOr<Tensor> Aligned(const Tensor& tensor, const Resources& resources) {
  std::optional<Tensor> aligned = AlignedFloats(tensor, resources.budget);
  if (!aligned) return resources.budget.FirstRefusal();
  return *std::move(aligned);
}

absl::Status StatisticsObserver::Widen(Value value, const Tensor& tensor) {
  if (tensor.dtype() != DType::kFloat) return absl::OkStatus();
  GF_ASSIGN_OR_RETURN(const Tensor floats, Aligned(tensor, resources_));
  const auto [entry, is_new] = statistics_.try_emplace(value);
  if (is_new) entry->second.shape = floats.shape();
  entry->second.range = Widened(entry->second.range, FloatsIn(floats), floats.size());
  return absl::OkStatus();
}

absl::Status StatisticsObserver::AddToMeans(Value value, const Tensor& tensor) {
  if (tensor.dtype() != DType::kFloat || tensor.rank() == 0 || tensor.size() == 0)
    return absl::OkStatus();
  GF_ASSIGN_OR_RETURN(const Tensor floats, Aligned(tensor, resources_));
  const int64_t channels = floats.shape().back();
  std::vector<float> sums(channels);
  const auto add = RecordOf(Op::kAdd).arithmetic.floats;
  for (int64_t at = 0; at < floats.size(); at += channels)
    add(sums.data(), 1, FloatsIn(floats) + at, 1, channels, sums.data());
  std::vector<double>& totals = statistics_[value].means;
  totals.resize(channels);
  std::ranges::transform(totals, sums, totals.begin(), std::plus<>());
  ExtendExcerpt(floats, statistics_[value].excerpt);
  rows_[value] += static_cast<double>(floats.size()) / static_cast<double>(channels);
  return absl::OkStatus();
}

absl::Status StatisticsObserver::BeforeNode(const Node& node, std::vector<Tensor>& inputs) {
  // Some ops, such as Shape of a resource, get fewer tensors than they have inputs.
  if (std::ssize(inputs) != node.input_count()) return absl::OkStatus();
  for (int slot = 0; slot < node.input_count(); ++slot) {
    const Node& source = *node.input(slot).node;
    const bool was_seen = !source.fed() && !HasTrait(source, kCallsFunctions | kControlFlow);
    if (!was_seen) GF_RETURN_IF_ERROR(Widen(node.input(slot), inputs[slot]));
  }
  const LayerForm& form = RecordOf(node.op()).layer;
  if (form.kind == LayerForm::Kind::kNone) return absl::OkStatus();
  return AddToMeans(node.input(form.data_slot), inputs[form.data_slot]);
}

absl::Status StatisticsObserver::AfterNode(const Node& node, std::vector<Tensor>& outputs) {
  for (int port = 0; port < std::ssize(outputs); ++port)
    GF_RETURN_IF_ERROR(Widen(node.output(port), outputs[port]));
  return absl::OkStatus();
}

Statistics StatisticsObserver::Take() && {
  for (const auto& [value, rows] : rows_) {
    for (double& mean : statistics_[value].means) mean /= rows;
  }
  return std::move(statistics_);
}

}  // namespace graphfold
