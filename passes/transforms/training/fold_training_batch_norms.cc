#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/training/fold_builder.h"
#include "passes/transforms/training/fold_plan.h"
#include "passes/transforms/training/schedule.h"
#include "passes/transforms/training/selection.h"

namespace graphfold {
namespace {

struct Plans {
  std::vector<TrainingFold> folds;
  // No output needs these, but they update the averages of the layers that they copy.
  std::vector<TrainingFold> copies;
};

absl::StatusOr<Plans> PlanFolds(bool is_training, const SkipList& skipped, PassContext& context) {
  const ControlFlow& flow = context.control_flow();
  const std::vector<bool> unused = UnusedCopies(context.graph());
  Plans plans;
  for (const Node* node : context.graph().ProducersFirst()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    auto plan = PlanTrainingFold(*node, is_training, unused[node->id()], flow, context);
    if (!plan) continue;
    if (unused[node->id()]) {
      context.findings().retired.insert(node);
      if (plan->ok() && (*plan)->averages && !skipped.Contains(*node))
        plans.copies.push_back(std::move(**plan));
    } else if (skipped.Contains(*node)) {
      context.Missed(*node, {Reason::kNotAttempted, node});
    } else if (plan->ok()) {
      plans.folds.push_back(std::move(**plan));
    } else {
      context.Missed(*node, plan->refusal());
    }
  }
  return plans;
}

}  // namespace

// BatchNorm(Layer(x, w)) => Layer(x, w * scale) + shift, where all of them still
// learn. training/fold_builder.cc has the equations.
absl::Status FoldTrainingBatchNorms(PassContext& context) {
  const bool is_training = context.arguments().Bool("is_training").value_or(true);
  context.shapes().AssumeVariablesKeepShapes();
  GF_RETURN_IF_ERROR(CheckHasNoOptimizer(context.graph()));
  GF_ASSIGN_OR_RETURN(const std::optional<int64_t> delay, DelayArgument(context, "freeze_delay"));
  std::optional<StepTest> freeze;
  if (is_training && delay) {
    GF_ASSIGN_OR_RETURN(freeze, StepTest::Find(context, *delay));
  }
  const SkipList skipped(context);
  GF_RETURN_IF_ERROR(skipped.CheckNames(context.graph()));
  GF_RETURN_IF_ERROR(InlineForTraining(Calls::kOfLayers, skipped, context));
  GF_ASSIGN_OR_RETURN(const Plans plans, PlanFolds(is_training, skipped, context));

  absl::flat_hash_map<absl::string_view, int> layers_in_scope;
  for (const TrainingFold& fold : plans.folds) ++layers_in_scope[ScopeOf(fold.layer.node->name())];
  for (const TrainingFold& fold : plans.folds) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    const absl::string_view name = fold.layer.node->name();
    const bool has_own_scope = !ScopeOf(name).empty() && layers_in_scope[ScopeOf(name)] == 1;
    context.rewriter().Begin("fold_for_training", *fold.batch_norm);
    BuildTrainingFold(fold, has_own_scope ? ScopeOf(name) : name, freeze ? &*freeze : nullptr,
                      context);
    context.Folded(*fold.batch_norm, fold.batch_norm);
  }
  if (!freeze) return absl::OkStatus();
  for (const TrainingFold& copy : plans.copies) {
    context.rewriter().Begin("stop_averages_of_copy", *copy.batch_norm);
    StopAveragesOf(copy, *freeze, context);
  }
  return absl::OkStatus();
}

}  // namespace graphfold
