#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "absl/strings/string_view.h"
#include "passes/analysis/batch_norm.h"
#include "passes/analysis/control_flow.h"
#include "passes/analysis/unfused_batch_norm.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/affine/layers.h"
#include "passes/transforms/training/batch_norm_terms.h"
#include "passes/transforms/training/moving_average.h"

namespace graphfold {

// What the name of a layer's folded copy ends in.
inline constexpr absl::string_view kFoldSuffix = "_Fold";

// Whether `layer` has a folded copy, and so now serves only the batch statistics.
bool HasFoldedCopy(const Graph& graph, const Layer& layer);

// A batch norm that can be folded into the layer before it, in a graph that is
// still to be trained:
//
//   layer -> [BatchToSpaceND] -> [bias] -> [Cast] -> batch norm
//
// Identity and Squeeze nodes may lie between. After a MatMul, a fused op sits between two Reshapes.
struct TrainingFold {
  struct MovingAverages {
    MovingAverage mean;
    MovingAverage variance;
  };

  // The fused op, or the last node of an unfused batch norm.
  const Node* batch_norm = nullptr;
  std::variant<BatchNorm, UnfusedBatchNorm> spelling;
  // What the batch norm takes and gives, outside any Reshapes.
  Value input;
  const Node* result = nullptr;

  Layer layer;
  Shape weights_shape;
  // The Squeeze and BatchToSpaceND nodes after the layer, in their order, and what they give.
  NodeList rearrangements;
  ChannelLayout layout;
  // The input of a sum that holds the bias.
  std::optional<Link> bias;
  // The nodes after the layer that the fold stands in for, `result` included.
  NodeList bypassed;
  // The type of the batch norm's parameters, which may be wider than that of the layer or the
  // result.
  DType parameter_dtype = DType::kInvalid;
  // Set for the training form.
  std::optional<MovingAverages> averages;
};

// Nothing if `node` is neither a batch-norm op nor the end of an unfused batch norm.
// A copy, which no output needs, is planned for its averages alone.
std::optional<OrRefusal<TrainingFold>> PlanTrainingFold(const Node& node, bool is_training,
                                                        bool is_copy, const ControlFlow& flow,
                                                        PassContext& context);

}  // namespace graphfold
