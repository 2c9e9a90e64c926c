// The ops of neural networks: layers, pools, resizes, norms and quantizers.

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "passes/ops/einsum.h"
#include "passes/ops/einsum_run.h"
#include "passes/ops/families.h"
#include "passes/ops/image_runs.h"
#include "passes/ops/int8_runs.h"
#include "passes/ops/layer_runs.h"
#include "passes/ops/norm_runs.h"

namespace graphfold {
namespace {

// Past this many multiplications, a matrix product is left to the runtime.
constexpr int64_t kMostProducts = int64_t{1} << 24;

namespace shape {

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
  const auto item = [](absl::Span<const int64_t> list, size_t index, int64_t absent) {
    return index < list.size() ? std::max(list[index], kUnknownSize) : absent;
  };
  if (in.node.StringAttr("data_format") == "NCHW_VECT_C") return std::nullopt;
  Shape shape = in.Ranked(0, axes.rank);
  for (int i = 0; i < axes.rank - 2; ++i) {
    const size_t axis = axes.first_spatial + i;
    int64_t places = shape[axis];
    if (in.node.StringAttr("padding") != "SAME") {
      places = AddSizes(AddSizes(places, item(run::ListedPadding(in.node), 2 * axis, 0)),
                        item(run::ListedPadding(in.node), 2 * axis + 1, 0));
      const int64_t reach =
          window[i] < 1
              ? kUnknownSize
              : MultiplySizes(window[i] - 1, item(in.node.IntsAttr("dilations"), axis, 1));
      places = reach == 0 || (reach > 0 && places > reach) ? places - reach : kUnknownSize;
    }
    shape[axis] = DivideSize(places, item(in.node.IntsAttr("strides"), axis, kUnknownSize));
  }
  return shape;
}

template <int kSpatialAxes, bool kIsDepthwise = false>
PartialShape Convolve(const Operands& in) {
  const ImageAxes axes(in.node, kSpatialAxes);
  const Shape filter = in.Ranked(1, axes.rank);
  PartialShape shape = Slide(in, axes, filter);
  if (shape) (*shape)[axes.channels] = MultiplySizes(filter.back(), kIsDepthwise ? filter[2] : 1);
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

}  // namespace shape

namespace evaluate {

Tensors MultiplyMatrices(const Evaluation& op) {
  const Tensor& a = op.inputs[0];
  const Tensor& b = op.inputs[1];
  const Shape& shape = op.shapes[0];
  const LayerForm& form = RecordOf(op.node().op()).layer;
  // Only the later versions of the op broadcast.
  const auto batch = [](const Tensor& t) { return absl::MakeSpan(t.shape()).first(t.rank() - 2); };
  if (op.node().op() == Op::kBatchMatMul && batch(a) != batch(b)) return {};
  const bool flip_a = op.node().BoolAttr(form.transposes_data) == true;
  const bool flip_b = op.node().BoolAttr(form.transposes_weights) == true;
  const int64_t terms = a.shape().end()[flip_a ? -2 : -1];
  const int64_t products = MultiplySizes(ElementCount(shape).value_or(0), terms);
  if (!IsFloating(a.dtype()) || !IsFloating(b.dtype()) ||
      terms != b.shape().end()[flip_b ? -1 : -2] || products <= 0 || products > kMostProducts) {
    return {};
  }
  // Both cursors go through the batch, the rows, the columns and then the terms.
  Shape counts = shape;
  counts.push_back(terms);
  const auto cursor = [&](const Tensor& operand, bool flip, int unused_axis) {
    Shape strides = BroadcastStrides(operand.shape(), shape.size());
    if (flip) std::swap(strides.end()[-2], strides.back());
    strides.insert(strides.end() + unused_axis, 0);
    return Cursor(counts, strides);
  };
  Cursor in_a = cursor(a, flip_a, -1);
  Cursor in_b = cursor(b, !flip_b, -2);
  return op.Compute(shape, [&] {
    double total = 0;
    for (int64_t i = 0; i < terms; ++i)
      total += OperandAt(a, in_a.Next()) * OperandAt(b, in_b.Next());
    return Real(total);
  });
}

}  // namespace evaluate

namespace axes {

std::optional<AxisMap> Pooled(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  for (const absl::string_view attr : {"ksize", "strides"}) {
    const absl::Span<const int64_t> sizes = in.node.IntsAttr(attr);
    if (sizes.size() != axes.size()) return std::nullopt;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (sizes[axis] != 1) axes[axis] = kMixedAxis;
    }
  }
  return in.node.StringAttr("padding") == "EXPLICIT" ? std::nullopt : std::optional(axes);
}

std::optional<AxisMap> AllMixed(const Operands& in) {
  return AxisMap(EinsumShape(in)->size(), kMixedAxis);
}

std::optional<AxisMap> Resized(const Operands&) { return AxisMap{0, kMixedAxis, kMixedAxis, 3}; }

// Channels that come first are an axis with a block of 1 and no crops.
std::optional<AxisMap> Blocked(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  axes[0] = kMixedAxis;
  const Ints& blocks = *in.ints(1);
  const bool edges_known = in.ints(2) && in.ints(2)->size() == 2 * blocks.size();
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i] != 1 || !edges_known || (*in.ints(2))[2 * i] != 0 ||
        (*in.ints(2))[2 * i + 1] != 0) {
      axes[1 + i] = kMixedAxis;
    }
  }
  return axes;
}

}  // namespace axes

OpRecord Layer(std::vector<Op> ops, ShapeRule rule, LayerForm form, Evaluator run = nullptr,
               Evaluator evaluator = nullptr) {
  return {.ops = std::move(ops), .shape = rule, .evaluate = evaluator, .layer = form, .run = run};
}

OpRecord Crossed(std::vector<Op> ops, ShapeRule rule, Crossing::Commutes commutes,
                 decltype(Crossing::axes) axes) {
  return {.ops = std::move(ops), .shape = rule, .crossing = {Crossing::kAxisMap, commutes, axes}};
}

OpRecord Pool(Op op, ShapeRule rule, Crossing::Commutes commutes, Evaluator run) {
  OpRecord record = WithAxes({AxisForm::kDataFormat}, Crossed({op}, rule, commutes, axes::Pooled));
  record.run = run;
  return record;
}

OpRecord Quantizer(std::vector<Op> ops, ShapeRule rule, Evaluator run = nullptr) {
  return {.ops = std::move(ops), .traits = kQuantizes, .shape = rule, .run = run};
}

OpRecord Int8Layer(std::vector<Op> ops, Op in_float, ShapeRule shape) {
  OpRecord record = Quantizer(std::move(ops), shape, run::ConvolveInt8);
  record.in_float = in_float;
  return record;
}

// TensorFlow has about a hundred, and all say so in their names.
std::vector<OpRecord> WithOtherQuantizers(std::vector<OpRecord> records) {
  std::vector<Op> others;
  for (int index = 0; index < static_cast<int>(Op::kNotInTable); ++index) {
    const auto op = static_cast<Op>(index);
    const auto describes = [op](const OpRecord& record) {
      return std::ranges::count(record.ops, op) > 0;
    };
    const bool quantizes =
        absl::StrContains(NameOf(op), "Quant") || absl::StrContains(NameOf(op), "quantiz");
    if (quantizes && std::ranges::none_of(records, describes)) others.push_back(op);
  }
  records.push_back(Quantizer(std::move(others), nullptr));
  return records;
}

}  // namespace

std::vector<OpRecord> NetworkOps() {
  using enum Op;
  using Kind = LayerForm::Kind;
  return WithOtherQuantizers({
      Layer({kConv2D}, OneShape<shape::Convolve<2>>, {Kind::kConvolution, 4}, run::Convolve),
      Layer({kConv3D}, OneShape<shape::Convolve<3>>, {Kind::kConvolution, 5}, run::Convolve),
      Layer({kDepthwiseConv2dNative}, OneShape<shape::Convolve<2, true>>, {Kind::kDepthwise, 4},
            run::ConvolveDepthwise),
      Layer({kConv2DBackpropInput}, OneShape<shape::ConvolveTransposed<2>>,
            {Kind::kTransposed, 4, 2}, run::ConvolveTransposed),
      Layer({kConv3DBackpropInputV2}, OneShape<shape::ConvolveTransposed<3>>,
            {Kind::kTransposed, 5, 2}, run::ConvolveTransposed),
      Layer({kMatMul}, OneShape<shape::MultiplyMatrices>,
            {Kind::kMatrix, 2, 0, "transpose_a", "transpose_b"}, run::MultiplyMatrices,
            evaluate::MultiplyMatrices),
      Layer({kBatchMatMul, kBatchMatMulV2, kBatchMatMulV3}, OneShape<shape::MultiplyMatrices>,
            {Kind::kMatrix, 0, 0, "adj_x", "adj_y"}, run::MultiplyMatrices,
            evaluate::MultiplyMatrices),
      // One that is no layer still lets one factor through.
      {.ops = {kEinsum},
       .shape = OneShape<EinsumShape>,
       .crossing = {Crossing::kAxisMap, Crossing::kNegativeScale, axes::AllMixed},
       .layer = {Kind::kMatrix},
       .run = run::Einsum},
      Pool(kAvgPool, OneShape<shape::Pool<2>>, Crossing::kAnything, run::PoolAverage),
      Pool(kAvgPool3D, OneShape<shape::Pool<3>>, Crossing::kAnything, run::PoolAverage),
      Pool(kMaxPool, OneShape<shape::Pool<2>>, Crossing::kShift, run::PoolLargest),
      Pool(kMaxPool3D, OneShape<shape::Pool<3>>, Crossing::kShift, run::PoolLargest),
      RunBy(run::Interpolate, Crossed({kResizeBilinear}, OneShape<shape::Resize>,
                                      Crossing::kAnything, axes::Resized)),
      RunBy(run::ResizeNearest, Crossed({kResizeNearestNeighbor}, OneShape<shape::Resize>,
                                        Crossing::kAnything, axes::Resized)),
      RunBy(run::BatchToSpace, Crossed({kBatchToSpaceND}, OneShape<shape::MoveBlocksAcrossBatch>,
                                       Crossing::kAnything, axes::Blocked)),
      RunBy(run::SpaceToBatch, Crossed({kSpaceToBatchND}, OneShape<shape::MoveBlocksAcrossBatch>,
                                       Crossing::kNegativeScale, axes::Blocked)),
      RunBy(run::Interpolate, {{kResizeArea, kResizeBicubic}, 0, OneShape<shape::Resize>}),
      {.ops = {kSpaceToDepth, kDepthToSpace},
       .shape = OneShape<shape::MoveBlocksAcrossChannels>,
       .crossing = {Crossing::kShuffle},
       .run = run::MoveBlocksAcrossChannels},
      {.ops = {kExtractImagePatches}, .run = run::ExtractPatches},
      RunBy(run::NormalizeLocalResponse, {{kLRN}, 0, SameShape}),
      RunBy(run::BatchNorm,
            WithAxes(
                {AxisForm::kDataFormat},
                {{kFusedBatchNorm, kFusedBatchNormV2, kFusedBatchNormV3}, kBatchNorm, SameShape})),
      RunBy(run::BatchNorm, {{kBatchNormWithGlobalNormalization}, kBatchNorm, SameShape}),
      Quantizer(
          {kFakeQuantWithMinMaxArgs, kFakeQuantWithMinMaxVars, kFakeQuantWithMinMaxVarsPerChannel},
          SameShape, run::FakeQuantize),
      Quantizer({kQuantizeAndDequantizeV2, kQuantizeAndDequantizeV4}, SameShape),
      Quantizer({kQuantizeV2}, SameShape, run::Quantize),
      Quantizer({kDequantize}, SameShape, run::Dequantize),
      Int8Layer(
          {kQuantizedConv2DWithBiasAndRequantize, kQuantizedConv2DWithBiasAndReluAndRequantize,
           kQuantizedConv2DWithBiasSumAndReluAndRequantize},
          kConv2D, OneShape<shape::Convolve<2>>),
      Int8Layer({kQuantizedDepthwiseConv2DWithBiasAndReluAndRequantize}, kDepthwiseConv2dNative,
                OneShape<shape::Convolve<2, true>>),
      Quantizer({kQuantizedAvgPool, kQuantizedMaxPool}, OneShape<shape::Pool<2>>, run::PoolInt8),
  });
}

}  // namespace graphfold
