#pragma once

#include "passes/analysis/batch_norm.h"
#include "passes/transforms/training/node_maker.h"

namespace graphfold {

// What a batch norm applies: x * scale + shift. All but epsilon have the shape [channels].
struct BatchNormTerms {
  Value mean;
  Value variance;
  Value epsilon;
  Value scale;
  Value shift;
};

// Where a value has its channels.
struct ChannelLayout {
  // The shape in which a vector broadcasts along the channels.
  Shape VectorShape() const;

  int rank = 0;
  int axis = 0;
  // -1 if the count is not known.
  int64_t channels = -1;
};

// Adds nodes that compute the terms of a fused op whose input, of type `dtype`, is `x`.
BatchNormTerms AddTerms(const BatchNorm& op, Value x, DType dtype, const ChannelLayout& layout,
                        const NodeMaker& make);

// Points the readers of the batch norm `old` at `result`, which also gets a requested name.
void TakeOverResult(const Node& old, Value result, const NodeMaker& make, Rewriter& rewriter);

}  // namespace graphfold
