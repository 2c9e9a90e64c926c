#pragma once

#include "absl/status/status.h"

// The entry point of each pass, which is defined in the file of its name.
// pipeline/registry.cc says what each does. A pass's file does not include this
// one, so that adding a pass rebuilds no other.
namespace graphfold {

class PassContext;

absl::Status CastFloats(PassContext& context);
absl::Status ExpandBatchNorms(PassContext& context);
absl::Status ExposeState(PassContext& context);
absl::Status FoldAffine(PassContext& context);
absl::Status FoldBatchNorms(PassContext& context);
absl::Status FoldBranches(PassContext& context);
absl::Status FoldConstants(PassContext& context);
absl::Status FoldOldBatchNorms(PassContext& context);
absl::Status FreezeVariables(PassContext& context);
absl::Status InlineFunctions(PassContext& context);
absl::Status LowerBatchNorms(PassContext& context);
absl::Status PushMulIntoConv(PassContext& context);
absl::Status QuantizeInt8(PassContext& context);
absl::Status RemoveDropout(PassContext& context);
absl::Status RemoveIdentities(PassContext& context);
absl::Status RemoveTrainingLeftovers(PassContext& context);
absl::Status RemoveUnusedNodes(PassContext& context);
absl::Status SetPlaceholders(PassContext& context);
absl::Status SetShapes(PassContext& context);
absl::Status SimplifyArithmetic(PassContext& context);
absl::Status SimplifyConvolutions(PassContext& context);
absl::Status SimplifyLayout(PassContext& context);
absl::Status SinkConstants(PassContext& context);
absl::Status UseMovingAverages(PassContext& context);
absl::Status UsePlaceholderDefaults(PassContext& context);

// Those for graphs that are still to be trained.
absl::Status FoldTrainingBatchNorms(PassContext& context);
absl::Status InsertFakeQuant(PassContext& context);

// Those that exist for recipes of the Graph Transform Tool.
absl::Status AddDefaultAttributes(PassContext& context);
absl::Status FlattenAtrousConv(PassContext& context);
absl::Status FusePadAndConv(PassContext& context);
absl::Status FuseResizeAndConv(PassContext& context);
absl::Status FuseResizePadAndConv(PassContext& context);
absl::Status MergeDuplicateNodes(PassContext& context);
absl::Status ObfuscateNames(PassContext& context);
absl::Status QuantizeWeights(PassContext& context);
absl::Status RemoveAttribute(PassContext& context);
absl::Status RemoveControlDependencies(PassContext& context);
absl::Status RemoveDevice(PassContext& context);
absl::Status RemoveNodes(PassContext& context);
absl::Status RenameAttribute(PassContext& context);
absl::Status RenameNode(PassContext& context);
absl::Status RenameOp(PassContext& context);
absl::Status RoundWeights(PassContext& context);
absl::Status SetDevice(PassContext& context);
absl::Status SortByExecutionOrder(PassContext& context);
absl::Status StripUnusedNodes(PassContext& context);

}  // namespace graphfold
