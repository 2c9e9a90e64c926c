#pragma once

#include "passes/ops/evaluation.h"

// How the runtime resizes images, and moves their pixels.
namespace graphfold::run {

Tensors ResizeNearest(const Evaluation& op);
// ResizeBilinear, ResizeBicubic and ResizeArea.
Tensors Interpolate(const Evaluation& op);

Tensors SpaceToBatch(const Evaluation& op);
Tensors BatchToSpace(const Evaluation& op);
// SpaceToDepth and DepthToSpace.
Tensors MoveBlocksAcrossChannels(const Evaluation& op);
Tensors ExtractPatches(const Evaluation& op);

}  // namespace graphfold::run
