#pragma once

#include <vector>

#include "passes/rewrite/pass_context.h"
#include "passes/transforms/affine/affine.h"

// The ops that may stand between a scaling and a layer.
namespace graphfold {

bool IsCrossing(const Node& node);

// What one input must undergo, or what one output does.
struct Change {
  // The slot or the port.
  int index;
  Affine affine;
};

// What the inputs of a crossing must undergo for `output` to undergo `affine`.
OrRefusal<std::vector<Change>> CrossBackward(Value output, const Affine& affine,
                                             PassContext& context);

// What the outputs of `node`, a crossing, undergo if its input `slot` undergoes `affine`.
OrRefusal<std::vector<Change>> CrossForward(const Node& node, int slot, const Affine& affine,
                                            PassContext& context);

// Why `affine` might broadcast a value of this shape to a larger one, if it might.
std::optional<Reason> BroadcastRisk(const Affine& affine, const PartialShape& shape);

}  // namespace graphfold
