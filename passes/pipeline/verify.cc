#include "passes/pipeline/verify.h"

#include <algorithm>
#include <cmath>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/str_format.h"
#include "passes/analysis/shapes.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/part_names.h"
#include "passes/pipeline/model_pair.h"
#include "passes/pipeline/parser.h"
#include "passes/pipeline/report/text.h"
#include "passes/runtime/discrepancy.h"
#include "passes/runtime/samples.h"
#include "passes/runtime/seeded_feeds.h"
#include "passes/transforms/quantize/stand_in_samples.h"

namespace graphfold {
namespace {

constexpr char kPayloadType[] = "type.googleapis.com/graphfold.v1.Verification";
// The decibels that a pass must hold if it names no floor of its own.
constexpr double kUsualFloor = 20;

// What to compare, with all that is known of how the second model was made.
struct Check {
  v1::VerifyOptions options;
  const v1::Report* report = nullptr;
  // A model that was quantized for this range of inputs holds its noise on no others.
  std::optional<Interval> input_range;
};

Check CheckOfRun(const v1::OptimizeOptions& options, absl::Span<const PassCall> calls,
                 const v1::Report& report) {
  Check check = {.report = &report};
  *check.options.mutable_made_with() = options;
  for (const PassCall& call : calls) {
    const auto has_rewritten = [&](const v1::PassReport& step) {
      return step.name() == call.pass->name && step.rewrites() > 0;
    };
    if (!call.pass->adds_noise || std::ranges::none_of(report.passes(), has_rewritten)) continue;
    const double floor = call.arguments.Float("min_sqnr").value_or(kUsualFloor);
    if (!check.options.has_min_sqnr() || floor < check.options.min_sqnr())
      check.options.set_min_sqnr(floor);
    const std::optional<double> low = call.arguments.Float("input_min");
    const std::optional<double> high = call.arguments.Float("input_max");
    if (low && high) check.input_range = {static_cast<float>(*low), static_cast<float>(*high)};
  }
  return check;
}

// Learns how much rounding a model may show, from the coarsest type that it computes in.
class Precision : public Observer {
 public:
  absl::Status AfterNode(const Node&, std::vector<Tensor>& outputs) override {
    for (const Tensor& output : outputs) {
      if (output.dtype() == DType::kHalf) tolerance_ = std::max(tolerance_, 1e-2);
      if (output.dtype() == DType::kBfloat16) tolerance_ = 5e-2;
    }
    return absl::OkStatus();
  }

  // As a share of an output's largest magnitude.
  double tolerance() const { return tolerance_; }

 private:
  double tolerance_ = 1e-4;
};

struct Criterion {
  // Noise turns close calls, so the classes that a quantized model picks cannot all be the same.
  static constexpr double kShareOfChangedClasses = 0.25;

  bool HoldsFor(const Discrepancy& found) const {
    if (std::isinf(found.largest_error)) return false;
    if (found.is_floating) {
      return min_sqnr ? found.worst_sample_db >= *min_sqnr
                      : found.largest_error <= tolerance * found.largest_value;
    }
    const double share = min_sqnr ? kShareOfChangedClasses : 0;
    return static_cast<double>(found.differing_elements) <=
           share * static_cast<double>(found.finite_elements);
  }

  std::string Text() const {
    if (!min_sqnr) {
      return absl::StrFormat(
          "Floats must be within %g of an output's largest magnitude, and integers equal.",
          tolerance);
    }
    return absl::StrFormat(
        "Floats must hold %g dB of signal over noise on each sample, and %g%% of integers must be "
        "equal.",
        *min_sqnr, 100 * (1 - kShareOfChangedClasses));
  }

  std::optional<double> min_sqnr;
  double tolerance;
};

// The second model may declare sizes that the first leaves open.
absl::StatusOr<std::vector<ModelInput>> InputsForBoth(const ModelPair& pair) {
  GF_ASSIGN_OR_RETURN(std::vector<ModelInput> inputs, InputsOf(pair.first));
  for (ModelInput& input : inputs) {
    const auto end = std::ranges::find(pair.inputs, input.value, &ModelPair::End::first);
    if (end == pair.inputs.end() || !end->second || !HasTrait(*end->second->node, kTakesFeed))
      continue;
    const PartialShape other = PlaceholderShape(*end->second->node, pair.second.graph);
    if (!input.shape) input.shape = other;
    if (!other || other->size() != input.shape->size()) continue;
    for (size_t axis = 0; axis < other->size(); ++axis) {
      if ((*input.shape)[axis] < 0) (*input.shape)[axis] = (*other)[axis];
    }
  }
  return inputs;
}

absl::StatusOr<std::vector<Feeds>> SamplesFor(const ModelPair& pair, const Check& check,
                                              const Resources& resources) {
  if (pair.first.samples != nullptr) return FeedsOf(pair.first, resources);
  if (check.input_range)
    return StandInSamples(pair.first, *check.input_range, kStandIns, resources);
  GF_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, InputsForBoth(pair));
  return SeededFeeds(inputs, resources);
}

Feeds FeedsOfSecond(const ModelPair& pair, const Feeds& feeds) {
  Feeds translated;
  for (const ModelPair::End& input : pair.inputs) {
    const auto feed = feeds.find(input.first);
    if (input.second && feed != feeds.end()) translated.emplace(*input.second, feed->second);
  }
  return translated;
}

// One for each of the pair's outputs.
absl::StatusOr<std::vector<Discrepancy>> Measure(const ModelPair& pair,
                                                 absl::Span<const Feeds> samples,
                                                 const v1::VerifyOptions& options,
                                                 Precision& precision, const Resources& resources) {
  const auto about_first = [&](const auto& result) {
    return AboutModel(result.status(), options.before_path(), "the model");
  };
  const auto about_second = [&](const auto& result) {
    return AboutModel(result.status(), options.after_path(), "the result");
  };
  std::vector<Discrepancy> found(pair.outputs.size());
  std::vector<Discrepancy*> shared;
  std::vector<Value> first_outputs;
  std::vector<Value> second_outputs;
  for (size_t i = 0; i < found.size(); ++i) {
    if (!pair.outputs[i].second) {
      found[i].AddMismatch();
      continue;
    }
    shared.push_back(&found[i]);
    first_outputs.push_back(pair.outputs[i].first);
    second_outputs.push_back(*pair.outputs[i].second);
  }
  const auto first = Program::Compile(pair.first, first_outputs, samples.front(), resources);
  GF_RETURN_IF_ERROR(about_first(first));
  const auto second = Program::Compile(pair.second, second_outputs,
                                       FeedsOfSecond(pair, samples.front()), resources);
  GF_RETURN_IF_ERROR(about_second(second));
  for (const Feeds& feeds : samples) {
    const auto expected = first->Run(feeds, resources, &precision);
    GF_RETURN_IF_ERROR(about_first(expected));
    const auto actual = second->Run(FeedsOfSecond(pair, feeds), resources);
    GF_RETURN_IF_ERROR(about_second(actual));
    for (size_t i = 0; i < shared.size(); ++i) shared[i]->Add((*expected)[i], (*actual)[i]);
  }
  return found;
}

absl::StatusOr<v1::Verification> Compare(const ModelBytes& before, const ModelBytes& after,
                                         const Check& check, const Resources& resources) {
  const v1::VerifyOptions& options = check.options;
  GF_ASSIGN_OR_RETURN(const ModelPair pair,
                      ModelPair::Read(before, after, options, check.report, resources));
  GF_ASSIGN_OR_RETURN(const std::vector<Feeds> samples, SamplesFor(pair, check, resources));
  Precision precision;
  GF_ASSIGN_OR_RETURN(const std::vector<Discrepancy> found,
                      Measure(pair, samples, options, precision, resources));
  const Criterion criterion = {
      options.has_min_sqnr() ? std::optional(options.min_sqnr()) : std::nullopt,
      precision.tolerance()};
  v1::Verification verification;
  verification.set_samples(samples.size());
  verification.set_seeded(pair.first.samples == nullptr);
  verification.set_criterion(criterion.Text());
  for (size_t i = 0; i < found.size(); ++i) {
    const bool agrees = criterion.HoldsFor(found[i]);
    if (agrees && found[i].finite_elements == 0 && found[i].other_elements > 0) {
      return InvalidArgument("no value of ", Quoted(pair.outputs[i].label),
                             " is finite in either model, so give samples that suit it");
    }
    v1::Verification::Output& output = *verification.add_outputs();
    output.set_name(pair.outputs[i].label);
    output.set_largest_error(found[i].largest_error);
    output.set_largest_value(found[i].largest_value);
    output.set_sqnr_db(found[i].SqnrDb());
    output.set_agrees(agrees);
  }
  verification.set_agrees(
      std::ranges::all_of(verification.outputs(), &v1::Verification::Output::agrees));
  return verification;
}

absl::StatusOr<ModelBytes> Flatten(const ModelRopes& model, const Resources& resources) {
  ModelBytes flat{.format = model.format};
  for (const auto& [name, rope] : model.parts) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    GF_ASSIGN_OR_RETURN(Buffer buffer, resources.budget.Allocate(rope.size()));
    rope.CopyTo(0, rope.size(), buffer.data());
    flat.parts.push_back({name, std::move(buffer).Freeze()});
  }
  return flat;
}

absl::Status Differs(const v1::Verification& verification) {
  const auto output =
      std::ranges::find(verification.outputs(), false, &v1::Verification::Output::agrees);
  absl::Status status = absl::DataLossError(absl::StrCat(
      "the result differs from the model, so nothing was written: on ", SamplesText(verification),
      ", ", Quoted(output->name()), " ", DiscrepancyText(*output), ". ", verification.criterion()));
  status.SetPayload(kPayloadType, absl::Cord(verification.SerializeAsString()));
  return status;
}

}  // namespace

absl::StatusOr<v1::Verification> VerifyModels(const ModelBytes& before, const ModelBytes& after,
                                              const v1::VerifyOptions& options,
                                              const Resources& resources) {
  if (!std::isfinite(options.min_sqnr()))
    return InvalidArgument("min_sqnr must be a finite number");
  try {
    Resources own = resources;
    own.budget = resources.budget.WithoutRefusals();
    return Compare(before, after, {options}, own);
  } catch (const OutOfRoom& refusal) {
    return refusal.status;
  } catch (const std::bad_alloc&) {
    return PastLimit("the models need more memory than there is");
  }
}

absl::Status VerifyResult(const ModelBytes& model, const v1::OptimizeOptions& options,
                          const Environment& environment, Optimized& result) {
  const Resources& resources = environment.resources;
  GF_ASSIGN_OR_RETURN(const std::vector<PassCall> calls,
                      ParsePipeline(options.passes(), environment));
  GF_ASSIGN_OR_RETURN(const ModelBytes bytes, Flatten(result.model, resources));
  for (size_t i = 0; i < bytes.parts.size(); ++i)
    result.model.parts[i].bytes = Rope(bytes.parts[i].bytes);
  absl::StatusOr<v1::Verification> found =
      Compare(model, bytes, CheckOfRun(options, calls, result.report), resources);
  if (absl::IsInvalidArgument(found.status())) return WithContext(found.status(), "cannot verify");
  GF_RETURN_IF_ERROR(found.status());
  if (!found->agrees()) return Differs(*found);
  *result.report.mutable_verification() = *std::move(found);
  return absl::OkStatus();
}

std::optional<v1::Verification> VerificationIn(const absl::Status& status) {
  const auto payload = status.GetPayload(kPayloadType);
  v1::Verification verification;
  if (!payload || !verification.ParseFromString(std::string(*payload))) return std::nullopt;
  return verification;
}

bool UsesRuntime(const v1::ModelHeader& model, const v1::OptimizeOptions& options,
                 const Environment& environment) {
  const auto calibrates = [](const PassCall& call) {
    return call.pass->reads_moments && call.arguments.Bool("per_channel") != false;
  };
  const absl::StatusOr<std::vector<PassCall>> calls = ParsePipeline(options.passes(), environment);
  const bool has_samples =
      std::ranges::count(model.parts(), kSamplesPart, &v1::ModelHeader::Part::name) > 0;
  return has_samples || options.verify() || (calls.ok() && std::ranges::any_of(*calls, calibrates));
}

}  // namespace graphfold
