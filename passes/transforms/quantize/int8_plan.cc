#include "passes/transforms/quantize/int8_plan.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace graphfold {
namespace {

// Nanoseconds in TensorFlow 2.19, on one core of an AMD EPYC. Only their ratios matter.
constexpr double kSavedPerProductWithVnni = 0.013;
constexpr double kSavedPerProductWithAvx2 = 0.009;
constexpr double kSavedPerWeight = 0.05;
constexpr double kSavedPerValue = 0.05;
constexpr double kCostOfRanges = 1000;
constexpr double kCostOfNode = 9000;
constexpr double kCostOfConvertedValue = 0.15;

}  // namespace

double TimeSavedByKernel(const Int8Layer& layer, Int8Cpu cpu) {
  const double traffic = kSavedPerValue * (layer.input_size + layer.output_size) - kCostOfRanges;
  // These wait for memory, and not for products.
  if (layer.is_pool() || layer.node->op() == Op::kDepthwiseConv2dNative) return traffic;
  const double per_product =
      cpu == Int8Cpu::kVnni ? kSavedPerProductWithVnni : kSavedPerProductWithAvx2;
  return traffic + per_product * layer.products +
         kSavedPerWeight * static_cast<double>(layer.weights->size());
}

Int8Plan::Int8Plan(std::vector<const Int8Layer*> layers) : layers_(std::move(layers)) {
  for (const Int8Layer* layer : layers_) Restore(*layer);
}

void Int8Plan::Restore(const Int8Layer& layer) {
  producers_[layer.output()] = &layer;
  readers_[layer.input].push_back(&layer);
  if (layer.sum != nullptr) readers_[layer.summand].push_back(&layer);
}

void Int8Plan::Remove(const Int8Layer& layer) {
  producers_.erase(layer.output());
  std::erase(readers_[layer.input], &layer);
  if (layer.sum != nullptr) std::erase(readers_[layer.summand], &layer);
}

const Int8Layer* Int8Plan::ProducerOf(Value value) const {
  const auto found = producers_.find(value);
  return found == producers_.end() ? nullptr : found->second;
}

const Int8Format& Int8Plan::OutputFormatOf(const Int8Layer& layer) const {
  const auto readers = readers_.find(layer.output());
  const bool is_private = layer.last->uses().size() == 1 && readers != readers_.end() &&
                          !readers->second.empty() && layer.ceiling == 0 && !layer.is_pool();
  const bool is_summand = is_private && readers->second.front()->summand == layer.output();
  return is_summand ? readers->second.front()->summand_format : layer.output_format;
}

bool Int8Plan::Gives(Value value, const Int8Format& format) const {
  const Int8Layer* producer = ProducerOf(value);
  return producer != nullptr && OutputFormatOf(*producer) == format;
}

Int8Plan Int8Plan::Without(absl::Span<const Int8Layer* const> unwanted) const {
  const absl::flat_hash_set<const Int8Layer*> gone(unwanted.begin(), unwanted.end());
  std::vector<const Int8Layer*> kept = layers_;
  std::erase_if(kept, [&](const Int8Layer* layer) { return gone.contains(layer); });
  return Int8Plan(std::move(kept));
}

double Int8Plan::ConversionTime(Value value, double size) const {
  const auto readers = readers_.find(value);
  const size_t int8_readers = readers == readers_.end() ? 0 : readers->second.size();
  const bool is_read_as_float = value.node->requested() || value.node->uses().size() > int8_readers;
  const bool is_converted = ProducerOf(value) == nullptr ? int8_readers > 0 : is_read_as_float;
  return is_converted ? kCostOfNode + kCostOfConvertedValue * size : 0;
}

// Leaves the plan as it was.
double Int8Plan::TimeSavedBy(absl::Span<const Int8Layer* const> layers, Int8Cpu cpu) {
  std::vector<std::pair<Value, double>> edges;
  absl::flat_hash_set<Value> seen = {Value()};
  double saved = 0;
  for (const Int8Layer* layer : layers) {
    saved += TimeSavedByKernel(*layer, cpu);
    if (seen.insert(layer->input).second) edges.emplace_back(layer->input, layer->input_size);
    for (const Value value : {layer->summand, layer->output()}) {
      if (seen.insert(value).second) edges.emplace_back(value, layer->output_size);
    }
  }
  for (const auto& [value, size] : edges) saved -= ConversionTime(value, size);
  for (const Int8Layer* layer : layers) Remove(*layer);
  for (const auto& [value, size] : edges) saved += ConversionTime(value, size);
  for (const Int8Layer* layer : layers) Restore(*layer);
  return saved;
}

// The sets of layers that share values in 8 bits.
std::vector<std::vector<const Int8Layer*>> Int8Plan::Regions() const {
  std::vector<std::vector<const Int8Layer*>> regions;
  absl::flat_hash_set<const Int8Layer*> seen = {nullptr};
  absl::flat_hash_set<Value> crossed = {Value()};
  for (const Int8Layer* first : layers_) {
    if (!seen.insert(first).second) continue;
    std::vector<const Int8Layer*>& region = regions.emplace_back(1, first);
    for (size_t i = 0; i < region.size(); ++i) {
      for (const Value value : {region[i]->input, region[i]->summand, region[i]->output()}) {
        if (!crossed.insert(value).second) continue;
        const auto readers = readers_.find(value);
        auto neighbours = readers == readers_.end() ? decltype(layers_)() : readers->second;
        neighbours.push_back(ProducerOf(value));
        std::ranges::copy_if(neighbours, std::back_inserter(region),
                             [&](const Int8Layer* layer) { return seen.insert(layer).second; });
      }
    }
  }
  return regions;
}

// Layers go one by one from the edges of a region, and then whole regions go.
Int8Plan Int8Plan::Profitable(Int8Cpu cpu) const {
  Int8Plan plan = *this;
  std::vector<const Int8Layer*> unwanted;
  std::vector<const Int8Layer*> order = layers_;
  order.insert(order.end(), layers_.rbegin(), layers_.rend());
  for (const Int8Layer* layer : order) {
    if (plan.ProducerOf(layer->output()) == nullptr || plan.TimeSavedBy({layer}, cpu) > 0) continue;
    plan.Remove(*layer);
    unwanted.push_back(layer);
  }
  plan = Without(unwanted);
  for (const std::vector<const Int8Layer*>& region : plan.Regions()) {
    if (plan.TimeSavedBy(region, cpu) <= 0) std::ranges::copy(region, std::back_inserter(unwanted));
  }
  return Without(unwanted);
}

}  // namespace graphfold
