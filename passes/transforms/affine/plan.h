#pragma once

#include <optional>
#include <string>
#include <vector>

#include "passes/transforms/affine/layers.h"
#include "passes/transforms/affine/scope.h"
#include "passes/transforms/affine/steps.h"

// Planning reads the graph and may refuse. A plan that exists can be applied.
namespace graphfold {

// What one layer takes in, or one constant that a sum or a product reads.
struct Absorption {
  // For such a constant, only the node and the type are set.
  Layer layer;
  // The input that holds the weights or the constant.
  int slot = 0;
  NodeList anchors;
  // Nothing if the constant stays as it is.
  std::optional<StoredTensor> scaled;
  ChannelFactors scaling;
  // To add to each output channel; empty if there is nothing to add.
  std::vector<double> bias;
  // Set if a BiasAdd cannot add it, so that a sum must.
  std::optional<Shape> bias_shape;
  // The step that becomes the BiasAdd. Without one, a node of this name is added.
  const Node* bias_host = nullptr;
  std::string bias_add_name;
};

struct FoldPlan {
  // These stop scaling and shifting. Each comes before those that it reads.
  std::vector<Step> steps;
  // Whether the layers come before the steps, so that the first step keeps its value.
  bool backward = false;
  std::vector<Absorption> absorptions;
  // A shift that no layer takes. The last of the steps goes on adding it.
  std::optional<Affine> remainder;
};

// Moves `steps`, which must end in the type that they begin in, into the layers before them.
OrRefusal<FoldPlan> PlanBackward(absl::Span<const Step> steps, const FoldScope& scope,
                                 PassContext& context);

// Moves them into the layers after them, all of which must take them.
OrRefusal<FoldPlan> PlanForward(absl::Span<const Step> steps, const FoldScope& scope,
                                PassContext& context);

// x * scale + shift = (x + shift / scale) * scale. Moves only that scale into the layers after
// `steps`, which a Relu or zero padding may allow where it stops the shift.
OrRefusal<FoldPlan> PlanScaleForward(absl::Span<const Step> steps, const FoldScope& scope,
                                     PassContext& context);

}  // namespace graphfold
