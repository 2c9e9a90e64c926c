#include "passes/transforms/quantize/noise_meter.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "passes/analysis/patterns.h"
#include "passes/ops/floats.h"

namespace graphfold {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();

}  // namespace

void Noise::Add(absl::Span<const Tensor> exact, absl::Span<const Tensor> noisy) {
  signals_.resize(exact.size());
  errors_.resize(exact.size());
  for (size_t output = 0; output < exact.size(); ++output) {
    if (exact[output].shape() != noisy[output].shape()) {
      errors_[output] = kEndless;
      continue;
    }
    for (int64_t i = 0; i < exact[output].size(); ++i) {
      const double wanted = exact[output].Get<float>(i);
      const double error = noisy[output].Get<float>(i) - wanted;
      if (!std::isfinite(wanted)) continue;
      signals_[output] += wanted * wanted;
      errors_[output] += std::isnan(error) ? kEndless : error * error;
    }
  }
}

void Noise::Add(const Noise& other) {
  signals_.resize(std::max(signals_.size(), other.signals_.size()));
  errors_.resize(signals_.size());
  for (size_t output = 0; output < other.signals_.size(); ++output) {
    signals_[output] += other.signals_[output];
    errors_[output] += other.errors_[output];
  }
}

double Noise::Ratio() const {
  double worst = 0;
  for (size_t output = 0; output < signals_.size(); ++output) {
    if (errors_[output] > 0) worst = std::max(worst, errors_[output] / signals_[output]);
  }
  return worst;
}

double Decibels(double ratio) {
  return static_cast<double>(-10 * log10l(std::clamp(ratio, 1e-20, 1e20)));
}

// Rounds what goes into and comes out of the layers of a plan.
class NoiseMeter::Rounder final : public Observer {
 public:
  Rounder(const NoiseMeter& meter, const Int8Plan& plan) : meter_(meter), plan_(plan) {
    for (const Int8Layer* layer : plan.layers()) {
      for (const Node* node : {layer->node, layer->bias_add, layer->sum, layer->last})
        layer_of_[node] = layer;
    }
  }

  absl::Status BeforeNode(const Node& node, std::vector<Tensor>& inputs) override {
    const Int8Layer* layer = LayerOf(node);
    if (layer == nullptr) return absl::OkStatus();
    if (&node == layer->bias_add)
      return Shift(layer->bias_correction, inputs[node.input(0).node == layer->node ? 1 : 0]);
    if (&node == layer->sum && !plan_.Gives(layer->summand, layer->summand_format))
      return Snap(layer->summand_format, inputs[node.input(0) == layer->summand ? 0 : 1]);
    if (&node != layer->node) return absl::OkStatus();
    if (!layer->is_pool()) inputs[1] = meter_.rounded_weights_.at(layer);
    if (plan_.Gives(layer->input, layer->input_format)) return absl::OkStatus();
    return Snap(layer->input_format, inputs[0]);
  }

  absl::Status AfterNode(const Node& node, std::vector<Tensor>& outputs) override {
    const Int8Layer* layer = LayerOf(node);
    if (layer == nullptr) return absl::OkStatus();
    if (&node == layer->node && !layer->is_pool() && layer->bias_add == nullptr)
      GF_RETURN_IF_ERROR(Shift(layer->bias_correction, outputs[0]));
    return &node == layer->last ? Snap(plan_.OutputFormatOf(*layer), outputs[0]) : absl::OkStatus();
  }

 private:
  const Int8Layer* LayerOf(const Node& node) const {
    const auto found = layer_of_.find(&node);
    return found == layer_of_.end() ? nullptr : found->second;
  }

  absl::Status Map(Tensor& tensor, absl::FunctionRef<void(const float*, float*)> apply) const {
    const Resources& resources = *meter_.resources_;
    GF_ASSIGN_OR_RETURN(const Tensor floats, Aligned(tensor, resources));
    std::optional<Tensor> mapped =
        MakeFloats(floats.shape(), resources, [&](float* out) { apply(FloatsIn(floats), out); });
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    if (mapped) tensor = *std::move(mapped);
    return resources.budget.FirstRefusal();
  }

  absl::Status Snap(const Int8Format& format, Tensor& tensor) const {
    return Map(tensor, [&](const float* values, float* out) {
      SnapToGrid(format.grid(), values, tensor.size(), out);
    });
  }

  absl::Status Shift(const std::vector<float>& shift, Tensor& tensor) const {
    const auto add = RecordOf(Op::kAdd).arithmetic.floats;
    return Map(tensor, [&](const float* values, float* out) {
      for (int64_t at = 0; at < tensor.size(); at += std::ssize(shift))
        add(values + at, 1, shift.data(), 1, std::ssize(shift), out + at);
    });
  }

  const NoiseMeter& meter_;
  const Int8Plan& plan_;
  absl::flat_hash_map<const Node*, const Int8Layer*> layer_of_;
};

// Follows a float run, and at each group of layers starts a noisy one from the values at hand.
class NoiseMeter::Brancher final : public Observer {
 public:
  Brancher(const NoiseMeter& meter, absl::Span<const Group> groups, size_t sample)
      : meter_(meter),
        groups_(groups),
        sample_(sample),
        at_hand_(meter.samples_[sample]),
        ratios_(groups.size()) {
    for (size_t i = 0; i < groups.size(); ++i) {
      for (const Int8Layer* layer : groups[i]) unmeasured_[layer->node] = i;
    }
  }

  absl::Status BeforeNode(const Node& node, std::vector<Tensor>&) override {
    const auto found = unmeasured_.find(&node);
    if (found == unmeasured_.end()) return absl::OkStatus();
    const Group group = groups_[found->second];
    GF_ASSIGN_OR_RETURN(
        const Noise noise,
        meter_.MeasureFrom(at_hand_, Int8Plan({group.begin(), group.end()}), sample_));
    ratios_[found->second] = noise.Ratio();
    for (const Int8Layer* layer : group) unmeasured_.erase(layer->node);
    return absl::OkStatus();
  }

  absl::Status AfterNode(const Node& node, std::vector<Tensor>& outputs) override {
    if (meter_.model_->graph.Find(node.name()) != &node) return absl::OkStatus();
    for (const Value input : node.inputs()) {
      const bool is_spent = --unread_[input] == 0 && !input.node->requested();
      if (is_spent) at_hand_.erase(input);
    }
    for (int port = 0; port < std::ssize(outputs); ++port) {
      unread_[node.output(port)] = std::ssize(ReadersOf(node.output(port)));
      at_hand_.emplace(node.output(port), outputs[port]);
    }
    return absl::OkStatus();
  }

  std::vector<double> TakeRatios() && { return std::move(ratios_); }

 private:
  const NoiseMeter& meter_;
  absl::Span<const Group> groups_;
  size_t sample_;
  absl::flat_hash_map<const Node*, size_t> unmeasured_;
  Feeds at_hand_;
  // How many readers of each computed value are yet to run.
  absl::flat_hash_map<Value, int64_t> unread_;
  std::vector<double> ratios_;
};

absl::StatusOr<NoiseMeter> NoiseMeter::Of(const Model& model, std::vector<Value> outputs,
                                          std::vector<Feeds> samples,
                                          std::vector<std::vector<Tensor>> exact,
                                          const std::vector<Int8Layer>& layers,
                                          const Resources& resources) {
  NoiseMeter meter(model, resources);
  meter.outputs_ = std::move(outputs);
  meter.samples_ = std::move(samples);
  meter.exact_ = std::move(exact);
  for (const Int8Layer& layer : layers) {
    if (layer.is_pool()) continue;
    meter.weights_.emplace(layer.node->input(1), *layer.weights);
    GF_ASSIGN_OR_RETURN(Tensor rounded, layer.rounded->Floats(resources));
    meter.rounded_weights_.emplace(&layer, std::move(rounded));
  }
  return meter;
}

absl::StatusOr<Noise> NoiseMeter::MeasureFrom(Feeds feeds, const Int8Plan& plan,
                                              size_t sample) const {
  feeds.insert(weights_.begin(), weights_.end());
  Rounder rounder(*this, plan);
  GF_ASSIGN_OR_RETURN(const std::vector<Tensor> noisy,
                      RunModule(*model_, outputs_, feeds, *resources_, &rounder));
  Noise noise;
  noise.Add(exact_[sample], noisy);
  return noise;
}

absl::StatusOr<Noise> NoiseMeter::Measure(const Int8Plan& plan, size_t sample) const {
  if (plan.layers().empty()) return Noise();
  return MeasureFrom(samples_[sample], plan, sample);
}

absl::StatusOr<std::vector<double>> NoiseMeter::MeasureEach(absl::Span<const Group> groups,
                                                            size_t sample) const {
  Feeds feeds = samples_[sample];
  feeds.insert(weights_.begin(), weights_.end());
  Brancher brancher(*this, groups, sample);
  GF_RETURN_IF_ERROR(RunModule(*model_, outputs_, feeds, *resources_, &brancher).status());
  return std::move(brancher).TakeRatios();
}

}  // namespace graphfold
