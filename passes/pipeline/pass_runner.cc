#include "passes/pipeline/pass_runner.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/call_site.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/io/graph_def/function_summary.h"
#include "passes/pipeline/report.h"
#include "passes/rewrite/overwritten_buffers.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/quantize/moments.h"
#include "passes/transforms/simplify/pruning.h"

namespace graphfold {
namespace {

using Clock = std::chrono::steady_clock;

bool FunctionsWriteInPlace(const Module& module) {
  const std::vector<Op> writers = OpsWith(kWritesInput);
  return std::ranges::any_of(ReachableFunctions(module), [&](Function* function) {
    const auto& counts = SummaryOf(*function).op_counts;
    return std::ranges::any_of(writers, [&](Op op) { return counts.contains(NameOf(op)); });
  });
}

// A body is visited after its caller, so those that the pass has just inlined are spared, and
// those that it has just made are not.
absl::Status RunOnCalledBodies(const PassDef& pass, PassRunState& run) {
  const Model& model = run.model;
  std::deque<CallSite> worklist;
  std::ranges::move(CallSitesOf(model.graph, model.library), std::back_inserter(worklist));
  // A function would have to know which of its buffers a caller writes into.
  if (std::ranges::any_of(worklist, &Node::overwritten, &CallSite::node)) return absl::OkStatus();
  absl::flat_hash_set<const Function*> visited;
  for (; !worklist.empty(); worklist.pop_front()) {
    for (Function* function : worklist.front().callees) {
      const bool is_new = visited.insert(function).second;
      const Body* body = is_new ? BodyOf(*function, model) : nullptr;
      if (body == nullptr) continue;
      GF_RETURN_IF_ERROR(run.EditGraph(function, pass.run));
      std::ranges::move(CallSitesOf(body->graph, model.library), std::back_inserter(worklist));
    }
  }
  return absl::OkStatus();
}

absl::Status RunOnAllBodies(const PassDef& pass, PassRunState& run) {
  for (Function* function : ReachableFunctions(run.model)) {
    if (BodyOf(*function, run.model) == nullptr) continue;
    GF_RETURN_IF_ERROR(run.EditGraph(function, pass.run));
  }
  return absl::OkStatus();
}

absl::Status RunOnGraphs(const PassDef& pass, PassRunState& run) {
  Model& model = run.model;
  MarkOverwrittenBuffers(model.graph, FunctionsWriteInPlace(model));
  if (run.findings.moments) GF_RETURN_IF_ERROR(run.EditGraph(nullptr, NoteMoments));
  GF_RETURN_IF_ERROR(run.EditGraph(nullptr, pass.run));
  if (pass.reach == PassDef::Reach::kCalledBodies) GF_RETURN_IF_ERROR(RunOnCalledBodies(pass, run));
  if (pass.reach == PassDef::Reach::kAllBodies) GF_RETURN_IF_ERROR(RunOnAllBodies(pass, run));
  if (!pass.prunes_functions) return absl::OkStatus();
  return run.EditGraph(nullptr, [](PassContext& context) {
    DropUnneededFunctions(context);
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<v1::PassReport> PassRunner::Run(const PassCall& call) {
  GF_RETURN_IF_ERROR(environment_.resources.cancellation.Check());
  const Clock::time_point start = Clock::now();
  const PassDef& pass = *call.pass;
  ++findings_.passes_run;
  v1::PassReport report;
  report.set_name(std::string(pass.name));
  report.set_changes_values(pass.changes_values);
  *report.mutable_before() = SizeOf(model_);

  PassRunState run{pass.name, call.arguments, model_,          environment_.resources,
                   findings_, keep_diffs_,    pass.is_dictated};
  const absl::Status status = RunOnGraphs(pass, run);
  const bool is_excused =
      call.ignore_errors && absl::IsInvalidArgument(status) && run.rewrite_count == 0;
  if (!status.ok() && !is_excused) return WithContext(status, pass.name);
  report.set_ignored_error(std::string(status.message()));
  report.set_rewrites(run.rewrite_count);
  ReportDiff(run.rewrites, report);
  *report.mutable_after() = run.rewrite_count == 0 ? report.before() : SizeOf(model_);
  report.set_seconds(std::chrono::duration<double>(Clock::now() - start).count());
  return report;
}

absl::StatusOr<bool> PassRunner::RunImplied(const PassCall& call) {
  GF_ASSIGN_OR_RETURN(v1::PassReport step, Run(call));
  if (step.rewrites() == 0) return false;
  *report_.add_passes() = std::move(step);
  return true;
}

absl::Status PassRunner::RepeatUntilStable(absl::Span<const PassCall> cycle) {
  // Each pass leaves nothing for itself to do, so all is stable once the others have been quiet.
  size_t quiet = 0;
  while (quiet < cycle.size() && report_.passes().rbegin()[quiet].rewrites() == 0) ++quiet;
  const size_t most_runs = cycle.size() * environment_.resources.limits.max_nesting;
  for (size_t run = 0; quiet + 1 < cycle.size() && run < most_runs; ++run) {
    GF_ASSIGN_OR_RETURN(const bool changed, RunImplied(cycle[run % cycle.size()]));
    quiet = changed ? 0 : quiet + 1;
  }
  return absl::OkStatus();
}

absl::Status PassRunner::RunPipeline(absl::Span<const PassCall> calls) {
  const auto reads_moments = [](const PassCall& call) { return call.pass->reads_moments; };
  if (std::ranges::any_of(calls, reads_moments)) findings_.moments.emplace();
  for (size_t i = 0; i < calls.size(); ++i) {
    if (environment_.on_progress) {
      v1::Progress progress;
      progress.set_pass_name(std::string(calls[i].pass->name));
      progress.set_passes_done(i);
      progress.set_passes_total(calls.size());
      environment_.on_progress(progress);
    }
    GF_ASSIGN_OR_RETURN(*report_.add_passes(), Run(calls[i]));
    const size_t length = calls[i].ends_cycle_of;
    if (length > 0) GF_RETURN_IF_ERROR(RepeatUntilStable(calls.subspan(i + 1 - length, length)));
  }
  return absl::OkStatus();
}

}  // namespace graphfold
