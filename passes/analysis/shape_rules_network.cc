#include <algorithm>

#include "passes/analysis/einsum.h"
#include "passes/analysis/shape_rules.h"

namespace graphfold {
namespace {

// Where an op on images or volumes has its axes.
struct ImageAxes {
  ImageAxes(const Node& node, int spatial_axes)
      : rank(spatial_axes + 2),
        channels(HasChannelsFirst(node) ? 1 : rank - 1),
        first_spatial(channels == 1 ? 2 : 1) {}

  int rank;
  int channels;
  int first_spatial;
};

// The shape of a convolution's or a pool's output, but for its channels.
PartialShape Slide(const Operands& in, const ImageAxes& axes, const Shape& window) {
  const auto item = [&](absl::string_view attr, size_t index, int64_t absent) {
    const absl::Span<const int64_t> list = in.node.IntsAttr(attr);
    return index < list.size() ? std::max(list[index], kUnknownSize) : absent;
  };
  if (in.node.StringAttr("data_format") == "NCHW_VECT_C") return std::nullopt;
  Shape shape = in.Ranked(0, axes.rank);
  for (int i = 0; i < axes.rank - 2; ++i) {
    const size_t axis = axes.first_spatial + i;
    int64_t places = shape[axis];
    if (in.node.StringAttr("padding") != "SAME") {
      places = AddSizes(AddSizes(places, item("explicit_paddings", 2 * axis, 0)),
                        item("explicit_paddings", 2 * axis + 1, 0));
      const int64_t reach =
          window[i] < 1 ? kUnknownSize : MultiplySizes(window[i] - 1, item("dilations", axis, 1));
      places = reach == 0 || (reach > 0 && places > reach) ? places - reach : kUnknownSize;
    }
    shape[axis] = DivideSize(places, item("strides", axis, kUnknownSize));
  }
  return shape;
}

template <int kSpatialAxes>
PartialShape Convolve(const Operands& in) {
  const ImageAxes axes(in.node, kSpatialAxes);
  const Shape filter = in.Ranked(1, axes.rank);
  PartialShape shape = Slide(in, axes, filter);
  const bool depthwise = in.node.op() == Op::kDepthwiseConv2dNative;
  if (shape) (*shape)[axes.channels] = MultiplySizes(filter.back(), depthwise ? filter[2] : 1);
  return shape;
}

template <int kSpatialAxes>
PartialShape ConvolveTransposed(const Operands& in) {
  const ImageAxes axes(in.node, kSpatialAxes);
  const bool spelled = in.sizes(0) && std::ssize(*in.sizes(0)) == axes.rank;
  Shape shape = spelled ? *in.sizes(0) : Shape(axes.rank, kUnknownSize);
  if (shape[0] < 0) shape[0] = in.Ranked(2, axes.rank)[0];
  return shape;
}

template <int kSpatialAxes>
PartialShape Pool(const Operands& in) {
  const ImageAxes axes(in.node, kSpatialAxes);
  const absl::Span<const int64_t> window = in.node.IntsAttr("ksize");
  if (std::ssize(window) != axes.rank) return std::nullopt;
  PartialShape shape = Slide(in, axes, Shape(window.begin() + axes.first_spatial, window.end()));
  if (shape && window[axes.channels] != 1) (*shape)[axes.channels] = kUnknownSize;
  return shape;
}

PartialShape MultiplyMatrices(const Operands& in) {
  const bool batched = in.node.op() != Op::kMatMul;
  const PartialShape a = batched ? in.shape(0) : in.Ranked(0, 2);
  const PartialShape b = batched ? in.shape(1) : in.Ranked(1, 2);
  if (!a || !b || a->size() < 2 || b->size() < 2) return std::nullopt;
  PartialShape shape =
      BroadcastAssumingValid(Shape(a->begin(), a->end() - 2), Shape(b->begin(), b->end() - 2));
  if (!shape) return std::nullopt;
  shape->push_back(a->end()[in.node.BoolAttr(batched ? "adj_x" : "transpose_a") == true ? -1 : -2]);
  shape->push_back(b->end()[in.node.BoolAttr(batched ? "adj_y" : "transpose_b") == true ? -2 : -1]);
  return shape;
}

PartialShape Einsum(const Operands& in) {
  const std::optional<DenseEinsum> dense = DenseEinsum::Of(in.node);
  if (!dense) return std::nullopt;
  PartialShape shape = dense->rank ? in.Ranked(0, *dense->rank) : in.shape(0);
  if (!shape || shape->empty()) return std::nullopt;
  shape->back() = in.Ranked(1, 2)[dense->weights_transposed ? 0 : 1];
  return shape;
}

PartialShape Resize(const Operands& in) {
  Shape shape = in.Ranked(0, 4);
  const bool spelled = in.sizes(1) && in.sizes(1)->size() == 2;
  for (int i = 0; i < 2; ++i) shape[1 + i] = spelled ? (*in.sizes(1))[i] : kUnknownSize;
  return shape;
}

PartialShape MoveBlocksAcrossBatch(const Operands& in) {
  if (!in.shape(0) || !in.ints(1) || in.ints(1)->size() >= in.shape(0)->size()) return std::nullopt;
  const bool to_batch = in.node.op() == Op::kSpaceToBatchND;
  const bool edges_known = in.ints(2) && in.ints(2)->size() == 2 * in.ints(1)->size();
  Shape shape = *in.shape(0);
  for (size_t i = 0; i < in.ints(1)->size(); ++i) {
    const int64_t block = (*in.ints(1))[i];
    if (block < 1) return std::nullopt;
    const auto edge = [&](size_t side) {
      return edges_known ? std::max((*in.ints(2))[2 * i + side], kUnknownSize) : kUnknownSize;
    };
    const int64_t edges = AddSizes(edge(0), edge(1));
    int64_t& size = shape[1 + i];
    shape[0] = to_batch ? MultiplySizes(shape[0], block) : DivideSize(shape[0], block);
    size = to_batch ? DivideSize(AddSizes(size, edges), block) : MultiplySizes(size, block);
    if (!to_batch && edges != 0) size = edges > 0 && size >= edges ? size - edges : kUnknownSize;
  }
  return shape;
}

PartialShape MoveBlocksAcrossChannels(const Operands& in) {
  const int64_t block = in.node.IntAttr("block_size").value_or(0);
  if (block < 1 || in.node.StringAttr("data_format") == "NCHW_VECT_C") return std::nullopt;
  const ImageAxes axes(in.node, 2);
  const bool to_depth = in.node.op() == Op::kSpaceToDepth;
  Shape shape = in.Ranked(0, 4);
  for (int i = 0; i < 2; ++i) {
    int64_t& shrinking = shape[to_depth ? axes.first_spatial + i : axes.channels];
    int64_t& growing = shape[to_depth ? axes.channels : axes.first_spatial + i];
    shrinking = DivideSize(shrinking, block);
    growing = MultiplySizes(growing, block);
  }
  return shape;
}

}  // namespace

ShapeRule NetworkShapeRuleOf(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case kConv2D: case kDepthwiseConv2dNative: return OneShape<Convolve<2>>;
    case kConv3D: return OneShape<Convolve<3>>;
    case kConv2DBackpropInput: return OneShape<ConvolveTransposed<2>>;
    case kConv3DBackpropInputV2: return OneShape<ConvolveTransposed<3>>;
    case kAvgPool: case kMaxPool: return OneShape<Pool<2>>;
    case kAvgPool3D: case kMaxPool3D: return OneShape<Pool<3>>;
    case kMatMul: case kBatchMatMul: case kBatchMatMulV2: case kBatchMatMulV3:
      return OneShape<MultiplyMatrices>;
    case kEinsum: return OneShape<Einsum>;
    case kResizeArea: case kResizeBicubic: case kResizeBilinear: case kResizeNearestNeighbor:
      return OneShape<Resize>;
    case kSpaceToBatchND: case kBatchToSpaceND: return OneShape<MoveBlocksAcrossBatch>;
    case kSpaceToDepth: case kDepthToSpace: return OneShape<MoveBlocksAcrossChannels>;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace graphfold
