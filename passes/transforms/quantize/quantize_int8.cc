#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "passes/rewrite/pass_context.h"
#include "passes/runtime/samples.h"
#include "passes/transforms/quantize/calibration.h"
#include "passes/transforms/quantize/guessed_statistics.h"
#include "passes/transforms/quantize/int8_ops.h"
#include "passes/transforms/quantize/int8_search.h"
#include "passes/transforms/quantize/stand_in_samples.h"

namespace graphfold {
namespace {

constexpr size_t kFewSamples = 32;

struct Options {
  Int8Cpu cpu = Int8Cpu::kVnni;
  double min_sqnr = 0;
  // Needed only without samples.
  std::optional<Interval> input_range;
};

absl::StatusOr<Options> OptionsOf(const PassArguments& arguments) {
  Options options = {.min_sqnr = *arguments.Float("min_sqnr")};
  const std::string cpu = absl::AsciiStrToLower(*arguments.String("cpu"));
  if (cpu != "vnni" && cpu != "avx2")
    return InvalidArgument("cpu must be vnni or avx2, not ", Quoted(cpu));
  options.cpu = cpu == "vnni" ? Int8Cpu::kVnni : Int8Cpu::kAvx2;
  const std::optional<double> low = arguments.Float("input_min");
  const std::optional<double> high = arguments.Float("input_max");
  if (!low && !high) return options;
  if (!low || !high || *low >= *high || std::max(-*low, *high) > 1e30)
    return InvalidArgument("input_min and input_max go together, and input_min must be the lower");
  options.input_range = Interval{static_cast<float>(*low), static_cast<float>(*high)};
  return options;
}

absl::StatusOr<std::vector<Feeds>> SamplesFor(const Options& options, PassContext& context) {
  if (context.model().samples != nullptr) return FeedsOf(context.model(), context.resources());
  if (!options.input_range) {
    return InvalidArgument(
        "it needs samples (--data FILE.npz), or else the range of the input as input_min and "
        "input_max");
  }
  return StandInSamples(context.model(), *options.input_range, kStandIns, context.resources());
}

std::vector<Findings::Precision> Describe(const Int8Candidates& candidates,
                                          const Int8Choice& choice, const Graph& graph) {
  absl::flat_hash_map<const Node*, Findings::Precision> described;
  for (const auto& [node, refusal] : candidates.refusals) described[node].reason = refusal.cause;
  for (const Int8Layer& layer : candidates.layers) {
    Findings::Precision& precision = described[layer.node];
    if (choice.ratios.contains(&layer)) precision.sqnr_db = Decibels(choice.ratios.at(&layer));
    if (choice.plan.ProducerOf(layer.output()) != nullptr) continue;
    const bool is_noisy = std::ranges::count(choice.noisy, &layer) > 0;
    precision.reason = is_noisy ? "it is among the noisiest" : "it is too small to gain";
  }
  std::vector<Findings::Precision> layers;
  for (const Node* node : graph.ProducersFirst()) {
    if (!described.contains(node)) continue;
    Findings::Precision& precision = layers.emplace_back(std::move(described[node]));
    precision.node = std::string(node->name());
    precision.op = std::string(node->op_name());
  }
  return layers;
}

void NoteDoubts(const Findings::Quantization& summary, PassContext& context) {
  const size_t samples = summary.calibration_samples + summary.test_samples;
  if (summary.is_guess) {
    context.Note(
        "The noise of int8 is a guess, since it was measured on made-up samples. Give real ones "
        "with --data.");
  } else if (samples < kFewSamples) {
    context.Note(absl::StrCat("With so few samples (", samples,
                              "), int8 may be several dB noisier on other data. Give ", kFewSamples,
                              " or more, as varied as that data."));
  }
}

Int8Plan WithCopies(const Int8Plan& plan, const Int8Candidates& candidates) {
  std::vector<const Int8Layer*> layers = plan.layers();
  for (const auto& [copy, original] : candidates.copies) {
    if (plan.ProducerOf(candidates.layers[original].output()) != nullptr) layers.push_back(&copy);
  }
  return Int8Plan(std::move(layers));
}

}  // namespace

// Float layers => TensorFlow's fused int8 ops, as far as the noise allows and the speed gains.
absl::Status QuantizeInt8(PassContext& context) {
  GF_ASSIGN_OR_RETURN(const Options options, OptionsOf(context.arguments()));
  GF_ASSIGN_OR_RETURN(std::vector<Feeds> samples, SamplesFor(options, context));
  // The last quarter of the samples sets no range.
  const int count = static_cast<int>(samples.size());
  const int held_back = (count + 2) / 4;
  Findings::Quantization summary = {
      .cpu = options.cpu == Int8Cpu::kVnni ? "vnni" : "avx2",
      .requirement = absl::StrCat(
          "The result needs TensorFlow with oneDNN on (TF_ENABLE_ONEDNN_OPTS=1), and an x86 CPU "
          "with ",
          options.cpu == Int8Cpu::kVnni ? "VNNI. On any other it gives wrong numbers." : "AVX2."),
      .min_sqnr_db = options.min_sqnr,
      .calibration_samples = count - held_back,
      .test_samples = held_back,
      .is_guess = context.model().samples == nullptr};

  GF_ASSIGN_OR_RETURN(Calibration calibration,
                      Calibration::Of(samples, summary.calibration_samples, context));
  if (summary.is_guess) ExpectRealData(calibration.statistics, context);
  GF_ASSIGN_OR_RETURN(const Int8Candidates candidates,
                      FindInt8Candidates(calibration.statistics, options.cpu, context));
  GF_ASSIGN_OR_RETURN(
      const NoiseMeter meter,
      NoiseMeter::Of(context.model(), std::move(calibration.outputs), std::move(samples),
                     std::move(calibration.answers), candidates.layers, context.resources()));
  const Int8Goal goal = {options.cpu, options.min_sqnr, static_cast<size_t>(held_back)};
  GF_ASSIGN_OR_RETURN(const Int8Choice choice, ChooseInt8Layers(candidates.layers, goal, meter));

  summary.layers = Describe(candidates, choice, context.graph());
  if (!choice.plan.layers().empty()) {
    if (held_back > 0) summary.sqnr_db = Decibels(choice.noise.Ratio());
    NoteDoubts(summary, context);
  }
  context.findings().quantization = std::move(summary);
  EmitInt8Ops(WithCopies(choice.plan, candidates), context.rewriter());
  return absl::OkStatus();
}

}  // namespace graphfold
