#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "passes/ir/node.h"
#include "passes/ir/stored_tensor.h"
#include "passes/ops/op_record.h"

namespace graphfold {

// The attribute of a sum that stands for a BiasAdd on purpose, so that no fold makes it one again.
inline constexpr absl::string_view kBiasMark = "_unfused_bias";

// A node that is linear in its data and in its weights: a convolution of any
// kind, or a matrix product. It is the LayerForm of its op, with the node's
// attributes applied. Axes of data and output count from the end (-1 is the last).
struct Layer {
  // Nothing for another op, or for attributes that make no sense.
  static std::optional<Layer> Of(const Node& node);

  // The same MatMul or BatchMatMul, with its first input for the weights; nothing for another op.
  std::optional<Layer> WithWeightsOnTheLeft() const;

  // The shape of the weights with all their output axes as one. The functions on input channels
  // take this.
  Shape WithOneOutputAxis(const Shape& weights) const;

  // How many output channels weights of this shape make; nothing if the shape
  // does not suit the layer. The rest take only shapes that do.
  std::optional<int64_t> OutputChannels(const Shape& weights) const;
  // The input channels of one group, which are all of them unless the layer is a
  // grouped convolution.
  int64_t InputChannelsPerGroup(const Shape& weights) const;
  // Whether the layer can take data with this many channels.
  bool Reads(const Shape& weights, int64_t channels) const;

  // The factors for the weights that scale each output channel by `scale`.
  ChannelFactors ScalingOutput(const Shape& weights, absl::Span<const double> scale) const;
  // The factors for the weights that stand for scaling each input channel by `scale`.
  ChannelFactors ScalingInput(const Shape& weights, absl::Span<const double> scale) const;
  // What adding `shift` to each input channel adds to each output channel, where
  // no padding is read.
  std::vector<double> ResponseTo(const Tensor& weights, absl::Span<const double> shift) const;
  // Whether ResponseTo() takes these weights, and a value for each of `channels` on the last axis.
  bool RespondsToMeans(const Shape& weights, int64_t channels) const;
  // Whether some output sees fewer inputs than the filter has taps.
  bool SeesPadding(const Shape& weights) const;

  using Kind = LayerForm::Kind;

  const Node* node = nullptr;
  Kind kind = Kind::kConvolution;
  DType dtype = DType::kInvalid;
  int data_slot = 0;
  int weights_slot = 1;
  // Of the output and the weights; 0 for a batched product, which takes any from 2 up.
  int rank = 0;
  int input_channel_axis = -1;
  int output_channel_axis = -1;
  // Whether the weights end in [out, in] and not [in, out].
  bool weights_transposed = false;
  bool may_give_vector = false;
  // Attention's Einsum has two, for its heads and their channels.
  int output_axes = 1;
};

}  // namespace graphfold
