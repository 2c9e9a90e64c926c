#include "passes/rewrite/rules.h"
#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {

// The rules that match a long spelling come first, since the others would take it apart.
absl::Status SimplifyLayout(PassContext& context) {
  using enum Op;
  ProtectReadsOfReferences(context);
  std::vector<Rule> rules = {
      {"join_transposes", {kTranspose}, JoinTransposes},
      {"spell_tensordot_as_product", {kReshape}, SpellTensordotAsProduct},
      {"spell_repeats_as_resize", {kReshape}, SpellRepeatsAsResize},
  };
  GF_RETURN_IF_ERROR(ApplyRules(rules, context));
  rules.push_back({"cancel_transposes", {kTranspose}, CancelTransposes});
  if (context.graph().Has(kTranspose)) GF_RETURN_IF_ERROR(ApplyRules(rules, context));
  rules.insert(
      rules.end(),
      {
          {"merge_transpose_into_product", {kTranspose}, MergeTransposeIntoProduct},
          {"spell_transpose_as_reshape", {kTranspose}, SpellTransposeAsReshape},
          {"remove_idle_rearrangement",
           {kReshape, kSlice, kStridedSlice, kPad, kPadV2, kMirrorPad, kTile},
           RemoveIdleRearrangement},
          {"remove_overridden_reshape", {kReshape, kSqueeze, kExpandDims}, RemoveOverriddenReshape},
          {"make_target_shape_constant", {kReshape}, MakeTargetShapeConstant},
          {"measure_at_source", {kStridedSlice}, MeasureAtSource},
          {"hoist_slice", {kStridedSlice, kGatherV2}, HoistSlice},
          {"hoist_row_across_heads", {kStridedSlice, kGatherV2}, HoistRowAcrossHeads},
          {"hoist_mean", {kMean}, HoistMean},
          {"merge_pad_into_convolution", {kPad}, MergePadIntoConvolution},
      });
  // Most networks have no embedding, and are spared the search.
  if (context.graph().Has(kGather) || context.graph().Has(kGatherV2))
    rules.push_back(
        {"fold_layer_into_lookup", {kMatMul, kBatchMatMulV2, kEinsum}, FoldLayerIntoLookup});
  GF_RETURN_IF_ERROR(ApplyRules(rules, context));
  if (!context.graph().Has(kBatchMatMulV2)) return absl::OkStatus();
  // These come last, since no slice moves through the reshapes that they add.
  rules.push_back({"flatten_feed_forward", {kBatchMatMulV2}, FlattenFeedForward});
  rules.push_back({"flatten_before_reshape", {kBatchMatMulV2}, FlattenBeforeReshape});
  rules.push_back({"flatten_after_reshape", {kBatchMatMulV2}, FlattenAfterReshape});
  return ApplyRules(rules, context);
}

}  // namespace graphfold
