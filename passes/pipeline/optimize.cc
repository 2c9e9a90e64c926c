#include "passes/pipeline/optimize.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <new>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/pass_context.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/version.h"
#include "passes/graph/verifier.h"
#include "passes/io/model_format.h"
#include "passes/io/saved_state.h"
#include "passes/kernels/scale.h"
#include "passes/pipeline/endpoints.h"
#include "passes/pipeline/parser.h"
#include "passes/pipeline/remarks.h"
#include "passes/pipeline/report.h"
#include "passes/pipeline/unfrozen_state.h"
#include "passes/transforms/compat/spellings.h"

namespace graphfold {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

absl::Status VerifyAfter(absl::string_view pass, const Graph& graph, const Resources& resources) {
  absl::Status verdict = Verify(graph, resources.cancellation);
  if (!absl::IsInvalidArgument(verdict)) return verdict;
  return absl::InternalError(absl::StrCat(
      "the pass ", pass, " broke the graph, which is a fault in graphfold: ", verdict.message()));
}

absl::StatusOr<v1::PassReport> RunPass(const PassCall& call, Model& model,
                                       const Resources& resources, Findings& findings,
                                       bool keep_diffs) {
  const Clock::time_point start = Clock::now();
  const absl::string_view name = call.pass->name;
  v1::PassReport report;
  report.set_name(std::string(name));
  report.set_changes_values(call.pass->changes_values);
  *report.mutable_before() = SizeOf(model.graph);

  PassContext context(name, call.arguments, model, resources, findings, keep_diffs);
  const absl::Status status = call.pass->run(context);
  if (!status.ok() && !(call.ignore_errors && absl::IsInvalidArgument(status)))
    return WithContext(status, name);
  const Journal& journal = context.rewriter().Finish();
  if (!status.ok() && journal.count() > 0) return WithContext(status, name);
  report.set_ignored_error(std::string(status.message()));
  if (journal.count() > 0) GF_RETURN_IF_ERROR(VerifyAfter(name, model.graph, resources));
  ReportRewrites(journal, report);
  *report.mutable_after() = SizeOf(model.graph);
  report.set_seconds(SecondsSince(start));
  return report;
}

absl::Status RunPasses(absl::Span<const PassCall> calls, Model& model,
                       const Environment& environment, bool keep_diffs, Findings& findings,
                       v1::Report& report) {
  // Nobody asked for such a step, so the report lists it only if it changed something.
  const auto run_implied = [&](const PassDef& pass) -> absl::Status {
    PassCall call = {&pass};
    if (std::ranges::any_of(report.passes(), &v1::PassReport::rewrites))
      call.arguments.Add(kIsGraphEdited, "true");
    GF_ASSIGN_OR_RETURN(v1::PassReport step,
                        RunPass(call, model, environment.resources, findings, keep_diffs));
    if (step.rewrites() > 0) *report.add_passes() = std::move(step);
    return absl::OkStatus();
  };
  for (const PassCall& call : calls) {
    GF_RETURN_IF_ERROR(environment.resources.cancellation.Check());
    if (environment.on_progress) {
      v1::Progress progress;
      progress.set_pass_name(std::string(call.pass->name));
      progress.set_passes_done(&call - calls.data());
      progress.set_passes_total(calls.size());
      environment.on_progress(progress);
    }
    if (call.pass->name == "fold_affine")
      GF_RETURN_IF_ERROR(run_implied({"respell_layer_norms", RespellLayerNorms}));
    GF_ASSIGN_OR_RETURN(*report.add_passes(),
                        RunPass(call, model, environment.resources, findings, keep_diffs));
  }
  return run_implied({"avoid_runtime_faults", AvoidRuntimeFaults});
}

absl::StatusOr<Optimized> Run(const ModelBytes& bytes, const v1::OptimizeOptions& options,
                              const Environment& environment) {
  const Clock::time_point start = Clock::now();
  GF_ASSIGN_OR_RETURN(const std::vector<PassCall> calls,
                      ParsePipeline(options.passes(), environment));
  GF_ASSIGN_OR_RETURN(Model model, ReadModel(bytes, options, environment.resources));
  GF_RETURN_IF_ERROR(Verify(model.graph, environment.resources.cancellation));
  v1::Report report;
  report.set_graphfold_version(std::string(Version()));
  report.set_simd_target(SimdTarget());
  *report.mutable_before() = Summarize(model.graph, bytes.size());

  Findings findings;
  if (model.saved != nullptr) findings.notes = model.saved->notes;
  GF_RETURN_IF_ERROR(BindEndpoints(options, model, findings.notes));
  GF_RETURN_IF_ERROR(RunPasses(calls, model, environment, !options.omit_diffs(), findings, report));
  GF_RETURN_IF_ERROR(ReportRemarks(model.graph, findings, environment.resources, report));

  const v1::ModelFormat format = options.output_format() == v1::MODEL_FORMAT_UNSPECIFIED
                                     ? bytes.format
                                     : options.output_format();
  GF_RETURN_IF_ERROR(CarryUnfrozenState(format, model, environment.resources, findings.notes));
  GF_ASSIGN_OR_RETURN(ModelRopes result,
                      WriteModel(model, format, environment.resources.cancellation));
  *report.mutable_after() = Summarize(model.graph, result.size());
  report.mutable_inputs()->Add(model.inputs.begin(), model.inputs.end());
  report.mutable_outputs()->Add(model.outputs.begin(), model.outputs.end());
  absl::flat_hash_set<absl::string_view> said;
  for (const std::string& note : findings.notes) {
    if (said.insert(note).second) report.add_notes(note);
  }
  report.set_seconds(SecondsSince(start));
  if (environment.discard) environment.discard(std::make_shared<const Model>(std::move(model)));
  return Optimized{std::move(result), std::move(report)};
}

}  // namespace

absl::StatusOr<Optimized> Optimize(const ModelBytes& model, const v1::OptimizeOptions& options,
                                   const Environment& environment) {
  try {
    return Run(model, options, environment);
  } catch (const std::bad_alloc&) {
    return PastLimit("the model needs more memory than there is");
  }
}

absl::Status CheckPipeline(absl::string_view passes, const Environment& environment) {
  return ParsePipeline(passes, environment).status();
}

v1::ListPassesResponse ListPasses(const Environment& environment) {
  constexpr const char* kTypeNames[] = {"bool", "int", "string"};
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
