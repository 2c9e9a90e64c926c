#include "passes/transforms/quantize/moments.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "passes/analysis/batch_norm.h"
#include "passes/analysis/patterns.h"
#include "passes/analysis/unfused_batch_norm.h"
#include "passes/transforms/affine/layers.h"
#include "passes/transforms/affine/steps.h"

namespace graphfold {
namespace {

using Moments = Findings::Moments;

// A range reaches this many deviations from each channel's mean.
constexpr double kDeviations = 6;

std::optional<std::vector<double>> VectorOf(Value value, Constants& constants) {
  const std::optional<Tensor> tensor = constants.TensorOf(value);
  if (!tensor || tensor->rank() == 0 || tensor->size() != tensor->shape().back()) return {};
  return tensor->Doubles();
}

// The moments of scale * x + shift; nothing if the lengths do not fit.
std::optional<Moments> Scaled(Moments x, const Affine& affine) {
  const int64_t channels = std::ssize(x.means);
  if (x.variances.size() != x.means.size() || affine.shift.size() != affine.scale.size()) return {};
  if (!affine.uniform() && (affine.size() != channels || affine.axis != -1)) return {};
  const Affine spread = affine.Spread(channels);
  for (int64_t i = 0; i < channels; ++i) {
    x.means[i] = x.means[i] * spread.scale[i] + spread.shift[i];
    x.variances[i] *= spread.scale[i] * spread.scale[i];
  }
  return x;
}

std::optional<Affine> AffineOf(const Node& node, Value& input, PassContext& context) {
  std::optional<OrRefusal<Step>> step = StepOf(node, {}, context);
  if (!step || !step->ok()) return std::nullopt;
  input = (*step)->input();
  return (*step)->affine;
}

// The stored statistics describe the input of a batch norm, be it an op or arithmetic.
std::optional<Moments> OfBatchNorm(const Node& node, PassContext& context) {
  Constants& constants = context.constants();
  std::optional<std::vector<double>> means;
  std::optional<std::vector<double>> variances;
  std::optional<Affine> affine;
  if (const std::optional<BatchNorm> fused = BatchNorm::Of(node)) {
    means = VectorOf(fused->mean, constants);
    variances = VectorOf(fused->variance, constants);
    Value input;
    affine = AffineOf(node, input, context);
  } else if (const auto spelled = UnfusedBatchNorm::EndingAt(node, context.shapes())) {
    means = VectorOf(spelled->mean, constants);
    variances = VectorOf(spelled->variance, constants);
    const auto scale = VectorOf(spelled->scale, constants);
    const auto shift = VectorOf(spelled->shift, constants);
    if (scale && shift) affine = Affine{*scale, *shift};
  }
  if (!means || !variances || !affine) return std::nullopt;
  return Scaled({*std::move(means), *std::move(variances)}, *affine);
}

Interval RangeOf(const Moments& moments) {
  Interval range;
  for (size_t i = 0; i < moments.means.size(); ++i) {
    const double reach = kDeviations * std::sqrt(std::max(moments.variances[i], 0.0));
    range.low = std::min(range.low, static_cast<float>(moments.means[i] - reach));
    range.high = std::max(range.high, static_cast<float>(moments.means[i] + reach));
  }
  return range;
}

struct Estimate {
  Moments moments;
  // Channels are not independent, so a variance that has passed through weights gives none.
  std::optional<Interval> range;
};

// Takes each channel to be normal, and clips it to [0, high].
Estimate Clipped(Estimate x, float high) {
  for (size_t i = 0; i < x.moments.means.size(); ++i) {
    const long double mean = x.moments.means[i];
    const long double deviation = std::sqrt(std::max(x.moments.variances[i], 1e-30));
    const long double top = std::min<long double>(high, std::max(0.0L, mean + 40 * deviation));
    const auto below = [&](long double bound) {
      return erfcl((mean - bound) / deviation / std::numbers::sqrt2) / 2;
    };
    // The density at the bound, times the variance.
    const auto edge = [&](long double bound) {
      const long double z = (bound - mean) / deviation;
      return deviation * expl(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    };
    const long double inside = below(top) - below(0);
    const long double above = 1 - below(top);
    const long double first = mean * inside + edge(0) - edge(top) + top * above;
    const long double second = (mean * mean + deviation * deviation) * inside + mean * edge(0) -
                               (mean + top) * edge(top) + top * top * above;
    x.moments.means[i] = static_cast<double>(first);
    x.moments.variances[i] = static_cast<double>(std::max(0.0L, second - first * first));
  }
  if (x.range)
    x.range = {std::clamp(x.range->low, 0.0F, high), std::clamp(x.range->high, 0.0F, high)};
  return x;
}

std::optional<Estimate> Summed(Estimate a, const Estimate& b) {
  if (a.moments.means.size() != b.moments.means.size()) return std::nullopt;
  for (size_t i = 0; i < a.moments.means.size(); ++i) {
    a.moments.means[i] += b.moments.means[i];
    a.moments.variances[i] += b.moments.variances[i];
  }
  a.range = a.range && b.range ? std::optional(RangeOf(a.moments)) : std::nullopt;
  return a;
}

class Estimator {
 public:
  explicit Estimator(PassContext& context) : context_(context) {}

  Statistics Run() {
    Statistics statistics;
    for (const Node* node : context_.graph().ProducersFirst()) {
      if (node->opaque() || !context_.CheckLimits().ok()) continue;
      std::optional<Estimate> estimate = Of(*node);
      if (!estimate) continue;
      statistics[node->output()] = {estimate->range.value_or(Interval()), estimate->moments.means};
      estimates_[node->output()] = *std::move(estimate);
    }
    return statistics;
  }

 private:
  const Estimate* Find(Value value) const {
    const auto found = estimates_.find(value);
    return found == estimates_.end() ? nullptr : &found->second;
  }

  std::optional<Estimate> Of(const Node& node) {
    const auto& noted = *context_.findings().moments;
    if (const auto found = noted.find(node.name()); found != noted.end())
      return Estimate{found->second, RangeOf(found->second)};
    const auto is_known = [&](Value input) { return Find(input) != nullptr; };
    if (std::ranges::none_of(node.inputs(), is_known)) return std::nullopt;
    Value input;
    if (const std::optional<Affine> affine = AffineOf(node, input, context_);
        affine && !HasTrait(node, kPassesInput)) {
      const Estimate* x = Find(input);
      const auto scaled = x == nullptr ? std::nullopt : Scaled(x->moments, *affine);
      if (!scaled) return std::nullopt;
      return Estimate{*scaled, x->range ? std::optional(RangeOf(*scaled)) : std::nullopt};
    }
    if (const std::optional<Layer> layer = Layer::Of(node)) return ThroughWeights(*layer);
    if (node.op() == Op::kConcatV2) return Joined(node);
    const Estimate* x = Find(node.input(0));
    if (x == nullptr) return std::nullopt;
    if (node.op() == Op::kRelu) return Clipped(*x, Interval().low);
    if (node.op() == Op::kRelu6) return Clipped(*x, 6);
    if (HasTrait(node, kAdds) && is_known(node.input(1))) return Summed(*x, *Find(node.input(1)));
    if (!MixesPixels(node)) return std::nullopt;
    // An average may vary much less than its pixels, whose range would then be too coarse.
    return IsOneOf(node, {Op::kMean, Op::kAvgPool}) ? Estimate{x->moments} : *x;
  }

  // Whether each output is about one of the values of its channel, as in a pool or a resize.
  bool MixesPixels(const Node& node) {
    if (HasTrait(node, kPassesInput)) return true;
    const Crossing& crossing = RecordOf(node.op()).crossing;
    const std::optional<int> rank = context_.shapes().RankOf(node.input(0));
    if (crossing.form != Crossing::kAxisMap || !rank || !context_.shapes().RankOf(node.output()))
      return false;
    const std::optional<AxisMap> axes = crossing.axes(context_.shapes().OperandsOf(node));
    return axes && !axes->empty() && axes->back() == *rank - 1;
  }

  std::optional<Estimate> Joined(const Node& concat) {
    Estimate joined = {.range = Interval()};
    for (const Value input : concat.inputs().first(concat.input_count() - 1)) {
      const Estimate* part = Find(input);
      if (part == nullptr) return std::nullopt;
      std::ranges::copy(part->moments.means, std::back_inserter(joined.moments.means));
      std::ranges::copy(part->moments.variances, std::back_inserter(joined.moments.variances));
      if (!part->range) joined.range.reset();
      if (!joined.range) continue;
      joined.range = {std::min(joined.range->low, part->range->low),
                      std::max(joined.range->high, part->range->high)};
    }
    const PartialShape shape = context_.shapes().Of(concat.output());
    const bool joins_channels =
        shape && !shape->empty() && shape->back() == std::ssize(joined.moments.means);
    return joins_channels ? std::optional(joined) : std::nullopt;
  }

  std::optional<Estimate> ThroughWeights(const Layer& layer) {
    const Estimate* x = Find(layer.node->input(layer.data_slot));
    if (x == nullptr || HasNotedReader(*layer.node)) return std::nullopt;
    const auto weights = context_.constants().TensorOf(layer.node->input(layer.weights_slot));
    if (!weights || !layer.RespondsToMeans(weights->shape(), std::ssize(x->moments.means)))
      return std::nullopt;
    std::vector<double> squares = *weights->Doubles();
    for (double& weight : squares) weight *= weight;
    const Tensor squared = Tensor::OfDoubles(DType::kFloat, weights->shape(), squares);
    return Estimate{{layer.ResponseTo(*weights, x->moments.means),
                     layer.ResponseTo(squared, x->moments.variances)}};
  }

  // If so, the batch norm knows better, and a pass over the weights is spared.
  bool HasNotedReader(const Node& node) {
    return node.uses().size() == 1 &&
           context_.findings().moments->contains(node.uses().front().node->name());
  }

  PassContext& context_;
  absl::flat_hash_map<Value, Estimate> estimates_;
};

}  // namespace

absl::Status NoteMoments(PassContext& context) {
  auto& noted = *context.findings().moments;
  for (const Node* node : context.graph().ProducersFirst()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    if (node->opaque() || noted.contains(node->name())) continue;
    std::optional<Moments> moments = OfBatchNorm(*node, context);
    // A fold leaves the name of the last step after the batch norm.
    const auto is_noted = [&](Value input) { return noted.contains(input.node->name()); };
    if (!moments && std::ranges::any_of(node->inputs(), is_noted)) {
      Value input;
      const std::optional<Affine> affine = AffineOf(*node, input, context);
      if (affine && is_noted(input)) moments = Scaled(noted.at(input.node->name()), *affine);
    }
    if (moments) noted.emplace(node->name(), *std::move(moments));
  }
  return absl::OkStatus();
}

Statistics StatisticsFromMoments(PassContext& context) { return Estimator(context).Run(); }

}  // namespace graphfold
