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

absl::StatusOr<std::vector<TrainingFold>> PlanFolds(bool is_training, const SkipList& skipped,
                                                    PassContext& context) {
  const ControlFlow& flow = context.control_flow();
  const std::vector<bool> unused = UnusedCopies(context.graph());
  std::vector<TrainingFold> folds;
  for (const Node* node : context.graph().ProducersFirst()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    auto plan = PlanTrainingFold(*node, is_training, flow, context);
    if (!plan) continue;
    if (unused[node->id()]) {
      context.findings().retired.insert(node);
    } else if (skipped.Contains(*node)) {
      context.Missed(*node, {Reason::kNotAttempted, node});
    } else if (plan->ok()) {
      folds.push_back(std::move(**plan));
    } else {
      context.Missed(*node, plan->refusal());
    }
  }
  return folds;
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
  GF_ASSIGN_OR_RETURN(const std::vector<TrainingFold> folds,
                      PlanFolds(is_training, skipped, context));

  absl::flat_hash_map<absl::string_view, int> layers_in_scope;
  for (const TrainingFold& fold : folds) ++layers_in_scope[ScopeOf(fold.layer.node->name())];
  for (const TrainingFold& fold : folds) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    const absl::string_view name = fold.layer.node->name();
    const bool has_own_scope = !ScopeOf(name).empty() && layers_in_scope[ScopeOf(name)] == 1;
    context.rewriter().Begin("fold_for_training", *fold.batch_norm);
    BuildTrainingFold(fold, has_own_scope ? ScopeOf(name) : name, freeze ? &*freeze : nullptr,
                      context);
    context.Folded(*fold.batch_norm, fold.batch_norm);
  }
  return absl::OkStatus();
}

}  // namespace graphfold
