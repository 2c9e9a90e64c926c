#pragma once

#include <optional>
#include <vector>

#include "passes/analysis/constants.h"
#include "passes/analysis/refusal.h"
#include "passes/ir/node.h"

namespace graphfold {

// Past any real layer. A short list of values may claim to be a far longer vector.
inline constexpr int64_t kMostChannels = int64_t{1} << 22;

// One view of FusedBatchNorm in any version and BatchNormWithGlobalNormalization, with absent
// attributes at their defaults.
struct BatchNorm {
  // Nothing for another op, or for attributes that make no sense.
  static std::optional<BatchNorm> Of(const Node& node);

  const Node* node = nullptr;
  Value x;
  // Nothing if the op ignores it.
  std::optional<Value> gamma;
  Value beta;
  Value mean;
  Value variance;
  float epsilon = 0;
  bool is_training = false;
  // Of x and the result, and of the four parameters.
  DType dtype = DType::kInvalid;
  DType parameter_dtype = DType::kInvalid;
  // The rank of x, and the axis of its channels.
  int rank = 4;
  int channel_axis = 3;
};

// The view of a batch-norm op that computes y = scale * x + shift from parameters
// alone, and of which only y is used.
OrRefusal<BatchNorm> InferenceBatchNorm(const Node& node);

struct ScaleAndShift {
  std::vector<double> scale;
  std::vector<double> shift;
  // Of the parameters; see ConstantValue.
  NodeList anchors;
  // For a constant that holds the scale.
  Lineage lineage;
};

// scale = gamma / sqrt(variance + epsilon) and shift = beta - mean * scale, in double.
OrRefusal<ScaleAndShift> ScaleAndShiftOf(const BatchNorm& batch_norm, Constants& constants);

// The same, unless one of them would overflow the type of x.
OrRefusal<ScaleAndShift> StorableScaleAndShiftOf(const BatchNorm& batch_norm, Constants& constants);

// Keras 2 computes a layer or group norm with a batch-norm op in training mode, on rows that it
// has reshaped into channels.
bool IsLayerNorm(const Node& node, Constants& constants);

// The heart of a batch norm spelled as arithmetic scales a varying value by a vector that comes
// from the square root of a constant. This is that vector's lineage; nothing for any other node.
std::optional<Lineage> RootFactorOf(const Node& node, Constants& constants);
inline bool ScalesByInverseRoot(const Node& node, Constants& constants) {
  return RootFactorOf(node, constants).has_value();
}

// What tells one batch norm from another, be it an op or a heart: where its variance is stored.
// The copies that inlining makes of a layer agree in it.
const void* StatisticsOf(const Node& node, Constants& constants);

}  // namespace graphfold
