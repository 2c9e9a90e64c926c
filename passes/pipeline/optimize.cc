#include "passes/pipeline/optimize.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/version.h"
#include "passes/io/model_format.h"
#include "passes/io/part_names.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/io/saved_model/serving.h"
#include "passes/ir/verifier.h"
#include "passes/kernels/scale.h"
#include "passes/pipeline/endpoints.h"
#include "passes/pipeline/input_shapes.h"
#include "passes/pipeline/loadability.h"
#include "passes/pipeline/parser.h"
#include "passes/pipeline/pass_runner.h"
#include "passes/pipeline/remarks.h"
#include "passes/pipeline/report.h"
#include "passes/pipeline/verify.h"
#include "passes/pipeline/work_estimate.h"
#include "passes/runtime/samples.h"
#include "passes/transforms/freeze/unfrozen_state.h"
#include "passes/transforms/passes.h"
#include "passes/transforms/saved_objects/layout.h"
#include "passes/transforms/spellings/spellings.h"

namespace graphfold {
namespace {

using Clock = std::chrono::steady_clock;

// The table has the last word. A safe form may give a pipeline that repeats more to do, though.
absl::Status Respell(absl::Span<const PassCall> calls, const v1::Report& report,
                     PassArguments rows_to_spare, PassRunner& runner) {
  constexpr int kMostRounds = 4;
  const PassDef table = {.name = "avoid_runtime_faults",
                         .run = AvoidRuntimeFaults,
                         .reach = PassDef::Reach::kCalledBodies};
  PassCall call = {&table, std::move(rows_to_spare)};
  if (std::ranges::any_of(report.passes(), &v1::PassReport::rewrites))
    call.arguments.Add(kIsGraphEdited, "true");
  const auto cycle = calls.last(calls.empty() ? 0 : calls.back().ends_cycle_of);
  for (int round = 1;; ++round) {
    GF_ASSIGN_OR_RETURN(const bool changed, runner.RunImplied(call));
    if (!changed || round == kMostRounds) return absl::OkStatus();
    const int steps = report.passes_size();
    GF_RETURN_IF_ERROR(runner.RepeatUntilStable(cycle));
    if (report.passes_size() == steps) return absl::OkStatus();
  }
}

// Like outlining, this is a part of converting the model, which the report does not list.
absl::StatusOr<LiftedObjects> Lift(const v1::OptimizeOptions& options, Model& model,
                                   const Resources& resources, Findings& findings) {
  LiftedObjects lifted;
  const PassArguments none;
  PassRunState run{"lift_methods", none, model, resources, findings};
  GF_RETURN_IF_ERROR(run.EditGraph(nullptr, [&](PassContext& context) {
    return LiftMethods(!ChosenSignatures(options).empty(), context, lifted);
  }));
  return lifted;
}

size_t SizeWithoutSamples(const ModelBytes& bytes) {
  const auto samples = std::ranges::find(bytes.parts, kSamplesPart, &ModelBytes::Part::name);
  return bytes.size() - (samples == bytes.parts.end() ? 0 : samples->bytes.size());
}

// `why_no_objects` is empty, or the failure of a run that tried to keep the model's objects.
absl::StatusOr<Optimized> Run(const ModelBytes& bytes, const v1::OptimizeOptions& options,
                              const Environment& environment, absl::string_view why_no_objects) {
  const Clock::time_point start = Clock::now();
  const v1::ModelFormat format = OutputFormatOf(bytes, options);
  GF_ASSIGN_OR_RETURN(const std::vector<PassCall> calls,
                      ParsePipeline(options.passes(), environment));
  GF_ASSIGN_OR_RETURN(Model model, ReadModel(bytes, options, environment.resources));
  GF_RETURN_IF_ERROR(Verify(model.graph, environment.resources.cancellation));
  v1::Report report;
  report.set_graphfold_version(std::string(Version()));
  report.set_simd_target(SimdTarget());
  *report.mutable_before() = Summarize(model, SizeWithoutSamples(bytes));

  Findings findings;
  if (model.saved != nullptr) findings.notes = model.saved->notes;
  const bool keeps_methods =
      format == v1::SAVED_MODEL && model.saved->objects != nullptr && why_no_objects.empty();
  GF_RETURN_IF_ERROR(BindEndpoints(options, keeps_methods, model, findings.notes));
  const NodeList filled_state = FilledState(model.graph);
  PassRunner runner(model, environment, !options.omit_diffs(), findings, report);
  GF_RETURN_IF_ERROR(SetInputs(options, model, runner));
  InferInputs(model);
  GF_ASSIGN_OR_RETURN(model.samples, Samples::Of(bytes, environment.resources));
  // Samples that do not fit are refused before any pass has run.
  GF_RETURN_IF_ERROR(FeedsOf(model, environment.resources).status());
  std::optional<LiftedObjects> lifted;
  if (!why_no_objects.empty()) {
    findings.notes.push_back(absl::StrCat("The result offers only the model's signatures, because ",
                                          why_no_objects, "."));
  } else if (keeps_methods) {
    GF_ASSIGN_OR_RETURN(lifted, Lift(options, model, environment.resources, findings));
  }
  const std::optional<v1::WorkEstimate> work_before = EstimateWork(model, environment.resources);
  PassArguments rows_to_spare = RowsToSpare(model);
  GF_RETURN_IF_ERROR(runner.RunPipeline(calls));
  if (!options.shapes().empty()) GF_RETURN_IF_ERROR(CheckShapesFit(model, environment.resources));
  GF_RETURN_IF_ERROR(Respell(calls, report, std::move(rows_to_spare), runner));
  GF_RETURN_IF_ERROR(ReportRemarks(model, findings, environment.resources, report));

  GF_RETURN_IF_ERROR(CheckLoads(model, format, filled_state, findings));
  if (!lifted) GF_RETURN_IF_ERROR(CheckTablesHaveNames(model));
  const std::optional<v1::WorkEstimate> work_after =
      work_before ? EstimateWork(model, environment.resources) : std::nullopt;
  GF_ASSIGN_OR_RETURN(std::vector<SavedResource> state,
                      UnfrozenState(format, model, environment.resources, findings.notes));
  if (format == v1::SAVED_MODEL) {
    GF_RETURN_IF_ERROR(LayOutSavedModel(std::move(lifted), std::move(state), options.weights(),
                                        model, environment.resources, findings.notes));
  }
  GF_ASSIGN_OR_RETURN(ModelRopes result,
                      WriteModel(model, format, environment.resources.cancellation));
  GF_RETURN_IF_ERROR(environment.resources.budget.FirstRefusal());
  // What is left of the input's checkpoint is in the result's by now.
  model.saved = nullptr;
  *report.mutable_after() = Summarize(model, result.size());
  if (work_after) {
    *report.mutable_before()->mutable_work() = *work_before;
    *report.mutable_after()->mutable_work() = *work_after;
  }
  if (findings.quantization)
    ReportQuantization(*findings.quantization, *report.mutable_quantization());
  report.mutable_inputs()->Add(model.inputs.begin(), model.inputs.end());
  report.mutable_outputs()->Add(model.outputs.begin(), model.outputs.end());
  absl::flat_hash_set<absl::string_view> said;
  for (const std::string& note : findings.notes) {
    if (said.insert(note).second) report.add_notes(note);
  }
  report.set_seconds(std::chrono::duration<double>(Clock::now() - start).count());
  // Verification can use the memory of the graph.
  if (environment.discard && !options.verify())
    environment.discard(std::make_shared<const Model>(std::move(model)));
  return Optimized{std::move(result), std::move(report)};
}

}  // namespace

absl::StatusOr<Optimized> Optimize(const ModelBytes& model, const v1::OptimizeOptions& options,
                                   const Environment& environment) {
  try {
    Environment own = environment;
    own.resources.budget = environment.resources.budget.WithoutRefusals();
    absl::StatusOr<Optimized> result = Run(model, options, own, "");
    if (absl::IsFailedPrecondition(result.status()))
      result = Run(model, options, own, result.status().message());
    if (result.ok() && options.verify())
      GF_RETURN_IF_ERROR(VerifyResult(model, options, own, *result));
    return result;
  } catch (const OutOfRoom& refusal) {
    return refusal.status;
  } catch (const std::bad_alloc&) {
    return PastLimit("the model needs more memory than there is");
  }
}

absl::Status CheckPipeline(absl::string_view passes, const Environment& environment) {
  return ParsePipeline(passes, environment).status();
}

v1::ListPassesResponse ListPasses(const Environment& environment) {
  constexpr const char* kTypeNames[] = {"bool", "int", "string", "float"};
  v1::ListPassesResponse list;
  for (const PassDef& pass : Passes()) {
    v1::PassInfo& info = *list.add_passes();
    info.set_name(std::string(pass.name));
    info.set_summary(std::string(pass.summary));
    info.set_changes_values(pass.changes_values);
    for (const ParameterDef& parameter : pass.parameters) {
      v1::PassInfo::Parameter& described = *info.add_parameters();
      described.set_name(std::string(parameter.name));
      described.set_type(kTypeNames[static_cast<int>(parameter.type)]);
      described.set_default_value(std::string(parameter.default_value));
      described.set_required(parameter.required);
      described.set_repeated(parameter.repeated);
    }
  }
  for (const PipelineDef& pipeline : BuiltInPipelines()) {
    v1::PipelineInfo& info = *list.add_pipelines();
    info.set_name(std::string(pipeline.name));
    info.set_summary(std::string(pipeline.summary));
    info.set_passes(std::string(pipeline.passes));
  }
  list.mutable_pipelines()->Add(environment.pipelines.begin(), environment.pipelines.end());
  return list;
}

}  // namespace graphfold
