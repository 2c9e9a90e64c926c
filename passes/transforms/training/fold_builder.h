#pragma once

#include "absl/strings/string_view.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/training/fold_plan.h"
#include "passes/transforms/training/schedule.h"

namespace graphfold {

// Adds the folded layer under `scope`, and points the batch norm's readers at it.
// The old nodes stay. Without `freeze`, which may be null, batch statistics serve for good.
void BuildTrainingFold(const TrainingFold& fold, absl::string_view scope, StepTest* freeze,
                       PassContext& context);

// For a batch norm with moving averages that is not folded: has its updates stop at the freeze.
void StopAveragesOf(const TrainingFold& copy, StepTest& freeze, PassContext& context);

// Whether `node` is one of the two that the training form has between the layer and its bias.
bool IsFoldCorrection(const Node& node);

}  // namespace graphfold
