#include "passes/transforms/affine/layers.h"

#include <algorithm>
#include <utility>

#include "passes/ops/einsum.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

using Kind = Layer::Kind;

// The last two axes of the weights, whichever way round they are stored.
int64_t Ins(const Layer& layer, const Shape& weights) {
  return weights.end()[layer.weights_transposed ? -1 : -2];
}
int64_t Outs(const Layer& layer, const Shape& weights) {
  return weights.end()[layer.weights_transposed ? -2 : -1];
}

int64_t Channels(const Layer& layer, const Shape& weights) {
  return Outs(layer, weights) * (layer.kind == Kind::kDepthwise ? Ins(layer, weights) : 1);
}

// The input channel that weight [in, out] reads, of `channels` in all. Each group
// of a convolution reads its own share of them.
int64_t InputChannel(const Layer& layer, const Shape& weights, int64_t channels, int64_t in,
                     int64_t out) {
  const int64_t groups = channels / Ins(layer, weights);
  return out / (Outs(layer, weights) / groups) * Ins(layer, weights) + in;
}

}  // namespace

std::optional<Layer> Layer::Of(const Node& node) {
  const LayerForm& form = RecordOf(node.op()).layer;
  if (form.kind == Kind::kNone) return std::nullopt;
  Layer layer{.node = &node,
              .kind = form.kind,
              .dtype = node.output_type(),
              .data_slot = form.data_slot,
              .rank = form.rank,
              .weights_transposed = form.kind == Kind::kTransposed};
  if (!IsFloating(layer.dtype)) return std::nullopt;
  if (node.op() == Op::kEinsum) {
    const std::optional<DenseEinsum> dense = DenseEinsum::Of(node);
    if (!dense) return std::nullopt;
    layer.weights_transposed = dense->weights_transposed;
    layer.may_give_vector = true;
    layer.output_axes = dense->output_axes;
    return layer;
  }
  if (form.kind == Kind::kMatrix) {
    const std::optional<bool> data = node.BoolAttr(form.transposes_data);
    const std::optional<bool> weights = node.BoolAttr(form.transposes_weights);
    if (!data || !weights) return std::nullopt;
    layer.input_channel_axis = *data ? -2 : -1;
    layer.weights_transposed = *weights;
    return layer;
  }
  const absl::string_view format = node.StringAttr("data_format").value_or("");
  if (format == (form.rank == 4 ? "NCHW" : "NCDHW")) {
    layer.input_channel_axis = layer.output_channel_axis = 1 - form.rank;
  } else if (format != (form.rank == 4 ? "NHWC" : "NDHWC")) {
    return std::nullopt;
  }
  return layer;
}

std::optional<Layer> Layer::WithWeightsOnTheLeft() const {
  if (kind != Kind::kMatrix || node->op() == Op::kEinsum) return std::nullopt;
  Layer mirrored = *this;
  std::swap(mirrored.data_slot, mirrored.weights_slot);
  mirrored.weights_transposed = input_channel_axis == -1;
  mirrored.input_channel_axis = weights_transposed ? -1 : -2;
  mirrored.output_channel_axis = -2;
  return mirrored;
}

Shape Layer::WithOneOutputAxis(const Shape& weights) const {
  Shape merged(weights.begin(), weights.end() - output_axes);
  merged.push_back(*ElementCount(absl::MakeSpan(weights).last(output_axes)));
  return merged;
}

std::optional<int64_t> Layer::OutputChannels(const Shape& weights) const {
  const bool rank_fits =
      rank == 0 ? std::ssize(weights) > output_axes : std::ssize(weights) == rank;
  if (!rank_fits || ElementCount(weights).value_or(0) == 0) return std::nullopt;
  return Channels(*this, weights);
}

int64_t Layer::InputChannelsPerGroup(const Shape& weights) const { return Ins(*this, weights); }

bool Layer::Reads(const Shape& weights, int64_t channels) const {
  const int64_t ins = Ins(*this, weights);
  return channels == ins || (kind == Kind::kConvolution && channels % ins == 0 &&
                             Outs(*this, weights) % (channels / ins) == 0);
}

ChannelFactors Layer::ScalingOutput(const Shape& weights, absl::Span<const double> scale) const {
  return {{scale.begin(), scale.end()}, weights_transposed ? weights.back() : 1};
}

ChannelFactors Layer::ScalingInput(const Shape& weights, absl::Span<const double> scale) const {
  if (std::ssize(scale) == Ins(*this, weights)) {
    return {{scale.begin(), scale.end()}, weights_transposed ? 1 : weights.back()};
  }
  ChannelFactors grouped;
  for (int64_t in = 0; in < Ins(*this, weights); ++in) {
    for (int64_t out = 0; out < Outs(*this, weights); ++out) {
      grouped.factors.push_back(scale[InputChannel(*this, weights, std::ssize(scale), in, out)]);
    }
  }
  return grouped;
}

std::vector<double> Layer::ResponseTo(const Tensor& weights, absl::Span<const double> shift) const {
  const Shape& shape = weights.shape();
  const int64_t rows = shape.end()[-2];
  const int64_t columns = shape.back();
  const bool grouped = std::ssize(shift) != Ins(*this, shape);
  std::vector<double> response(Channels(*this, shape));
  for (int64_t row = 0; row * columns < weights.size(); ++row) {
    const int64_t outer = row % rows;
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t in = weights_transposed ? column : outer;
      const int64_t out = weights_transposed ? outer : column;
      response[kind == Kind::kDepthwise ? in * columns + out : out] +=
          weights.DoubleAt(row * columns + column) *
          shift[grouped ? InputChannel(*this, shape, std::ssize(shift), in, out) : in];
    }
  }
  return response;
}

bool Layer::RespondsToMeans(const Shape& weights, int64_t channels) const {
  const bool is_plain = kind == Kind::kMatrix ? weights.size() == 2 : kind != Kind::kTransposed;
  return is_plain && input_channel_axis == -1 && output_axes == 1 && channels > 0 &&
         OutputChannels(weights) && Reads(weights, channels);
}

bool Layer::SeesPadding(const Shape& weights) const {
  const bool one_tap =
      std::all_of(weights.begin(), weights.end() - 2, [](int64_t size) { return size == 1; });
  // Each matrix of a batch responds in its own way, as each output of a transposed convolution
  // does.
  if (kind == Kind::kMatrix) return !one_tap;
  if (kind == Kind::kTransposed) return true;
  const std::optional<absl::string_view> padding = node->StringAttr("padding");
  if (padding == "SAME") return !one_tap;
  if (padding != "EXPLICIT") return padding != "VALID";
  return std::ranges::any_of(node->IntsAttr("explicit_paddings"),
                             [](int64_t pad) { return pad != 0; });
}

}  // namespace graphfold
