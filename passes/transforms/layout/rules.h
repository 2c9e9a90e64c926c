#pragma once

#include <optional>

#include "passes/rewrite/pass_context.h"

// The rules of simplify_layout, and what they share. Each is the function of a Rule.
namespace graphfold {

bool RemoveIdleRearrangement(const Node& node, PassContext& context);
bool RemoveOverriddenReshape(const Node& reshape, PassContext& context);
bool MakeTargetShapeConstant(const Node& reshape, PassContext& context);
bool MeasureAtSource(const Node& slice, PassContext& context);
bool SpellTensordotAsProduct(const Node& reshape, PassContext& context);
bool FlattenBeforeReshape(const Node& layer, PassContext& context);
bool FlattenAfterReshape(const Node& layer, PassContext& context);
bool FlattenFeedForward(const Node& first, PassContext& context);
bool SpellRepeatsAsResize(const Node& reshape, PassContext& context);
bool JoinTransposes(const Node& outer, PassContext& context);
bool SpellTransposeAsReshape(const Node& transpose, PassContext& context);
bool MergeTransposeIntoProduct(const Node& transpose, PassContext& context);
bool CancelTransposes(const Node& transpose, PassContext& context);
bool HoistSlice(const Node& slice, PassContext& context);
bool HoistRowAcrossHeads(const Node& slice, PassContext& context);
bool HoistMean(const Node& mean, PassContext& context);
bool FoldLayerIntoLookup(const Node& node, PassContext& context);
bool MergePadIntoConvolution(const Node& pad, PassContext& context);

// The order of a Transpose that is not opaque; nothing for another node, or if it is not known.
std::optional<Ints> PermutationOf(const Node& node, Constants& constants);

// `shape` as a Reshape takes it, with -1 for its one unknown size; nothing if there is no such
// form.
std::optional<Shape> AsTargetShape(PartialShape shape);

}  // namespace graphfold
