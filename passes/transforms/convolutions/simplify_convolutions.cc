#include "passes/rewrite/rules.h"
#include "passes/transforms/convolutions/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {

absl::Status SimplifyConvolutions(PassContext& context) {
  using enum Op;
  if (!context.graph().Has(kConv2D) && !context.graph().Has(kDepthwiseConv2dNative))
    return absl::OkStatus();
  ProtectReadsOfReferences(context);
  return ApplyRules({{"join_split_convolutions", {kConcat, kConcatV2}, JoinSplitConvolutions},
                     {"join_parallel_branches", {kAdd, kAddV2, kAddN}, JoinParallelBranches},
                     {"spell_atrous_as_dilations", {kBatchToSpaceND}, SpellAtrousAsDilations}},
                    context);
}

}  // namespace graphfold
