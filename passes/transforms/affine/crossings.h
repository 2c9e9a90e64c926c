#pragma once

#include <vector>

#include "passes/rewrite/pass_context.h"
#include "passes/transforms/affine/affine.h"

// The ops that may stand between a scaling and a layer.
namespace graphfold {

bool IsCrossing(const Node& node);

// What one input must undergo.
struct InputChange {
  int slot;
  Affine affine;
};

// What the inputs of `node`, a crossing, must undergo for its output to undergo
// `affine`.
OrRefusal<std::vector<InputChange>> CrossBackward(const Node& node, const Affine& affine,
                                                  PassContext& context);

// What the output of `node`, a crossing, undergoes if its input `slot` undergoes `affine`.
OrRefusal<Affine> CrossForward(const Node& node, int slot, const Affine& affine,
                               PassContext& context);

// Why `affine` might broadcast a value of this shape to a larger one, if it might.
std::optional<Reason> BroadcastRisk(const Affine& affine, const PartialShape& shape);

}  // namespace graphfold
