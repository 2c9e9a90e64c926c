#include "passes/transforms/quantize/int8_search.h"

#include <algorithm>
#include <utility>

namespace graphfold {
namespace {

// The samples on which each layer is measured by itself: the first, and the next that fall short.
constexpr int kMostSurveys = 3;

class Search {
 public:
  Search(Int8Plan plan, Int8Cpu cpu, double min_sqnr, const NoiseMeter& meter)
      : all_(plan), choice_{std::move(plan)}, cpu_(cpu), min_sqnr_(min_sqnr), meter_(meter) {}

  absl::StatusOr<Int8Choice> Run() && {
    choice_.noise.resize(meter_.sample_count());
    GF_RETURN_IF_ERROR(Survey(0));
    // It goes round the samples until all have held in a row.
    for (size_t held = 0, turn = 0; held < meter_.sample_count(); ++held, ++turn) {
      const size_t sample = turn % meter_.sample_count();
      GF_ASSIGN_OR_RETURN(choice_.noise[sample], meter_.Measure(choice_.plan, sample));
      if (Holds(choice_.noise[sample])) continue;
      if (turn > 0 && surveys_ < kMostSurveys) GF_RETURN_IF_ERROR(Survey(sample));
      GF_RETURN_IF_ERROR(DropNoisiest(sample));
      held = 0;
    }
    for (const Int8Layer* layer : all_.layers()) choice_.ratios[layer] /= surveys_;
    return std::move(choice_);
  }

 private:
  bool Holds(const Noise& noise) const {
    return noise.Ratio() == 0 || Decibels(noise.Ratio()) >= min_sqnr_;
  }

  absl::Status Survey(size_t sample) {
    GF_ASSIGN_OR_RETURN(const std::vector<double> ratios, meter_.MeasureEach(all_, sample));
    for (size_t i = 0; i < ratios.size(); ++i) choice_.ratios[all_.layers()[i]] += ratios[i];
    ++surveys_;
    return absl::OkStatus();
  }

  // Finds by bisection how many more must go for this sample.
  absl::Status DropNoisiest(size_t sample) {
    std::vector<const Int8Layer*> order = choice_.plan.layers();
    std::ranges::stable_sort(order, std::greater<>(),
                             [&](const Int8Layer* layer) { return choice_.ratios[layer]; });
    const auto without = [&](size_t count) {
      return choice_.plan.Without(absl::MakeSpan(order).first(count)).Profitable(cpu_);
    };
    size_t too_few = 0;
    size_t enough = order.size();
    choice_.noise[sample] = Noise();
    while (too_few + 1 < enough) {
      // Mostly a few suffice, so the count doubles before it is halved.
      const size_t count = std::min(2 * too_few + 1, (too_few + enough) / 2);
      GF_ASSIGN_OR_RETURN(const Noise noise, meter_.Measure(without(count), sample));
      (Holds(noise) ? enough : too_few) = count;
      if (Holds(noise)) choice_.noise[sample] = noise;
    }
    choice_.plan = without(enough);
    std::copy_n(order.begin(), enough, std::back_inserter(choice_.noisy));
    return absl::OkStatus();
  }

  const Int8Plan all_;
  Int8Choice choice_;
  Int8Cpu cpu_;
  double min_sqnr_;
  const NoiseMeter& meter_;
  int surveys_ = 0;
};

}  // namespace

absl::StatusOr<Int8Choice> ChooseInt8Layers(const std::vector<Int8Layer>& layers, Int8Cpu cpu,
                                            double min_sqnr, const NoiseMeter& meter) {
  std::vector<const Int8Layer*> all;
  for (const Int8Layer& layer : layers) all.push_back(&layer);
  return Search(Int8Plan(std::move(all)).Profitable(cpu), cpu, min_sqnr, meter).Run();
}

}  // namespace graphfold
