#include "passes/transforms/quantize/int8_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace graphfold {
namespace {

// A survey of the layers takes about this many multiply-adds. That may allow several samples, or
// only one measurement for several layers.
constexpr double kSurveyProducts = 3e10;
constexpr double kMostSurveys = 4;
constexpr double kMostGroups = 128;
// The layers of a group with this share of all noise are then measured one by one.
constexpr double kLoudShare = 0.1;
// A sample that holds by so many decibels still does once more layers stay in float.
constexpr double kSafeMargin = 3;

class Search {
 public:
  Search(Int8Plan plan, const Int8Goal& goal, const NoiseMeter& meter)
      : choice_{std::move(plan)}, goal_(goal), meter_(meter), noise_(meter.sample_count()) {}

  absl::StatusOr<Int8Choice> Run() && {
    std::vector<size_t> samples(meter_.sample_count());
    std::iota(samples.begin(), samples.end(), 0);
    for (const size_t sample : samples) GF_RETURN_IF_ERROR(Measure(sample));
    std::ranges::stable_sort(samples, {}, [&](size_t sample) { return MarginOf(noise_[sample]); });
    GF_RETURN_IF_ERROR(Survey(samples));
    // It goes round the samples until all have held in a row.
    for (size_t held = 0, turn = 0; held < samples.size(); ++held, ++turn) {
      const size_t sample = samples[turn % samples.size()];
      if (MarginOf(noise_[sample]) < kSafeMargin) GF_RETURN_IF_ERROR(Measure(sample));
      if (MarginOf(noise_[sample]) >= 0) continue;
      GF_RETURN_IF_ERROR(DropNoisiest(sample));
      held = 0;
    }
    for (size_t sample = samples.size() - goal_.test_samples; sample < samples.size(); ++sample) {
      GF_RETURN_IF_ERROR(Measure(sample));
      choice_.noise.Add(noise_[sample].noise);
    }
    return std::move(choice_);
  }

 private:
  using Group = NoiseMeter::Group;

  struct Measurement {
    Noise noise;
    // The plan only ever shrinks, so its size tells whether this is still true of it.
    size_t layers = 0;
  };

  double MarginOf(const Measurement& measured) const {
    return measured.layers == 0 ? kSafeMargin : Decibels(measured.noise.Ratio()) - goal_.min_sqnr;
  }

  absl::StatusOr<Measurement> Measure(const Int8Plan& plan, size_t sample) const {
    GF_ASSIGN_OR_RETURN(Noise noise, meter_.Measure(plan, sample));
    return Measurement{std::move(noise), plan.layers().size()};
  }

  absl::Status Measure(size_t sample) {
    if (noise_[sample].layers == choice_.plan.layers().size()) return absl::OkStatus();
    GF_ASSIGN_OR_RETURN(noise_[sample], Measure(choice_.plan, sample));
    return absl::OkStatus();
  }

  absl::Status Survey(absl::Span<const size_t> worst_first) {
    const Group layers = choice_.plan.layers();
    if (layers.empty()) return absl::OkStatus();
    double products = 1;
    for (size_t i = 0; i < layers.size(); ++i)
      products += layers[i]->products * static_cast<double>(i + 1);
    const double surveys = std::clamp(kSurveyProducts / products, 1.0, kMostSurveys);
    const absl::Span<const size_t> samples = worst_first.subspan(0, static_cast<size_t>(surveys));
    const auto group_size = static_cast<size_t>(std::ceil(
        std::max(products / kSurveyProducts, static_cast<double>(layers.size()) / kMostGroups)));
    std::vector<Group> groups;
    for (size_t i = 0; i < layers.size(); i += group_size)
      groups.push_back(layers.subspan(i, group_size));
    GF_RETURN_IF_ERROR(MeasureGroups(groups, samples));

    const double loud = kLoudShare * RatioOf(layers);
    std::vector<Group> singles;
    for (const Group group : groups) {
      if (group.size() == 1 || RatioOf(group) < loud) continue;
      for (size_t i = 0; i < group.size(); ++i) singles.push_back(group.subspan(i, 1));
    }
    return singles.empty() ? absl::OkStatus() : MeasureGroups(singles, samples);
  }

  // The layers of a group get equal parts of its noise.
  absl::Status MeasureGroups(absl::Span<const Group> groups, absl::Span<const size_t> samples) {
    std::vector<double> sums(groups.size());
    for (const size_t sample : samples) {
      GF_ASSIGN_OR_RETURN(const std::vector<double> ratios, meter_.MeasureEach(groups, sample));
      std::ranges::transform(sums, ratios, sums.begin(), std::plus<>());
    }
    for (size_t i = 0; i < groups.size(); ++i) {
      for (const Int8Layer* layer : groups[i])
        choice_.ratios[layer] = sums[i] / static_cast<double>(samples.size() * groups[i].size());
    }
    return absl::OkStatus();
  }

  double RatioOf(Group layers) const {
    double sum = 0;
    for (const Int8Layer* layer : layers) sum += choice_.ratios.at(layer);
    return sum;
  }

  // Finds by bisection how many more must go for this sample.
  absl::Status DropNoisiest(size_t sample) {
    std::vector<const Int8Layer*> order = choice_.plan.layers();
    std::ranges::stable_sort(order, std::greater<>(),
                             [&](const Int8Layer* layer) { return choice_.ratios[layer]; });
    const auto without = [&](size_t count) {
      return choice_.plan.Without(absl::MakeSpan(order).first(count)).Profitable(goal_.cpu);
    };
    size_t too_few = 0;
    size_t enough = order.size();
    noise_[sample] = {};
    while (too_few + 1 < enough) {
      // Mostly a few suffice, so the count doubles before it is halved.
      const size_t count = std::min(2 * too_few + 1, (too_few + enough) / 2);
      GF_ASSIGN_OR_RETURN(const Measurement measured, Measure(without(count), sample));
      if (MarginOf(measured) >= 0) {
        enough = count;
        noise_[sample] = measured;
      } else {
        too_few = count;
      }
    }
    choice_.plan = without(enough);
    std::copy_n(order.begin(), enough, std::back_inserter(choice_.noisy));
    return absl::OkStatus();
  }

  Int8Choice choice_;
  const Int8Goal& goal_;
  const NoiseMeter& meter_;
  // The latest for each sample.
  std::vector<Measurement> noise_;
};

}  // namespace

absl::StatusOr<Int8Choice> ChooseInt8Layers(const std::vector<Int8Layer>& layers,
                                            const Int8Goal& goal, const NoiseMeter& meter) {
  std::vector<const Int8Layer*> all;
  for (const Int8Layer& layer : layers) all.push_back(&layer);
  return Search(Int8Plan(std::move(all)).Profitable(goal.cpu), goal, meter).Run();
}

}  // namespace graphfold
