#pragma once

#include <optional>

#include "passes/analysis/shapes.h"
#include "passes/ir/node.h"

namespace graphfold {

// A batch norm as tf.nn.batch_normalization spells it:
//
//   scale = Rsqrt(variance + epsilon) [* gamma]
//   shift = beta - mean * scale, or -mean * scale
//   result = x * scale + shift
//
// Sums and products may have their operands in either order.
struct UnfusedBatchNorm {
  // Nothing unless `result` is the last node of one.
  static std::optional<UnfusedBatchNorm> EndingAt(const Node& result, Shapes& shapes);

  // If not, they count as the batch's, however they are computed.
  bool UsesStoredStatistics() const;
  // The node that chooses between two means or variances as the graph runs, or null.
  const Node* ModeSelector() const;

  const Node* product = nullptr;
  Value x;
  Value scale;
  Value shift;
  Value mean;
  Value variance;
  Value epsilon;
};

}  // namespace graphfold
