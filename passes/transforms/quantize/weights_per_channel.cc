#include "passes/transforms/quantize/weights_per_channel.h"

#include <algorithm>
#include <utility>

#include "passes/analysis/patterns.h"
#include "passes/runtime/samples.h"
#include "passes/transforms/affine/layers.h"
#include "passes/transforms/quantize/calibration.h"
#include "passes/transforms/quantize/channel_weights.h"
#include "passes/transforms/quantize/float_weights.h"
#include "passes/transforms/quantize/moments.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

// Grappler leaves a Cast that gives 100 KiB or more, and oneDNN then packs the filter at each run.
constexpr int64_t kLargestPiece = 24576;
// With fewer weights in a channel, their step takes back most of what they save.
constexpr int64_t kLeastPerChannel = 4;

absl::StatusOr<Statistics> StatisticsFor(PassContext& context) {
  if (context.model().samples == nullptr) return StatisticsFromMoments(context);
  GF_ASSIGN_OR_RETURN(const auto samples, FeedsOf(context.model(), context.resources()));
  GF_ASSIGN_OR_RETURN(Calibration calibration, Calibration::Of(samples, samples.size(), context));
  return std::move(calibration.statistics);
}

// The shape of the steps, which broadcasts to the weights. A table has one for each row.
Shape StepShapeOf(const Node& weights, const Shape& shape) {
  const Link use = weights.uses().empty() ? Link{&weights} : weights.uses().front();
  const std::optional<Layer> layer = Layer::Of(*use.node);
  if (layer && layer->kind == Layer::Kind::kDepthwise) return {shape.end()[-2], shape.back()};
  if (layer && layer->weights_transposed) return {shape.end()[-2], 1};
  if (!IsOneOf(*use.node, {Op::kGather, Op::kGatherV2})) return {shape.back()};
  Shape rows(shape.size(), 1);
  rows[0] = shape[0];
  return rows;
}

Rounding RoundingFor(const Shape& shape, const Shape& step_shape) {
  Rounding rounding = {.channels = *ElementCount(step_shape)};
  rounding.inner = *ElementCount(absl::MakeSpan(shape).last(step_shape.size())) / rounding.channels;
  if (shape.size() == 4 && step_shape.size() <= 2) rounding.taps = shape[0] * shape[1];
  return rounding;
}

absl::Status CorrectBias(const Node& layer, const Tensor& weights, const ChannelWeights& rounded,
                         const Statistics& statistics, PassContext& context) {
  const auto input = statistics.find(layer.input(0));
  if (input == statistics.end() || !HasOneReader(layer)) return absl::OkStatus();
  const Node& bias_add = *layer.uses().front().node;
  if (bias_add.op() != Op::kBiasAdd || bias_add.opaque()) return absl::OkStatus();
  const std::optional<Tensor> bias = context.constants().TensorOf(bias_add.input(1));
  GF_ASSIGN_OR_RETURN(
      const std::vector<float> correction,
      BiasCorrection(layer, weights, rounded, input->second.means, context.resources()));
  if (!bias || bias->size() != std::ssize(correction)) return absl::OkStatus();
  std::vector<double> values = *bias->Doubles();
  std::ranges::transform(values, correction, values.begin(), std::plus<>());
  const Tensor corrected = Tensor::OfDoubles(DType::kFloat, bias->shape(), values);
  context.rewriter().SetInput(
      bias_add, 1, AddConstantBeside(bias_add, bias_add.input(1), "/bias", corrected, context));
  return absl::OkStatus();
}

void Store(const Node& node, const ChannelWeights& rounded, const Shape& step_shape,
           Rewriter& rewriter) {
  const NodeList anchors = NodesOf(node.controls());
  const auto constant = [&](absl::string_view suffix, const Tensor& tensor) {
    const Value added = AddHelper(node, suffix, Constant(tensor), rewriter);
    rewriter.AddControls(*added.node, anchors);
    return added;
  };
  const Tensor& integers = rounded.integers;
  const bool is_whole = integers.size() <= kLargestPiece;
  Operation join = {Op::kConcatV2};
  for (int64_t at = 0; at < integers.size(); at += kLargestPiece) {
    const int64_t size = std::min(kLargestPiece, integers.size() - at);
    const Tensor piece = *Tensor::View(DType::kInt8, is_whole ? integers.shape() : Shape{size},
                                       integers.bytes().Slice(at, size));
    const Attrs types = {{"SrcT", AttrValue::Type(DType::kInt8)},
                         {"DstT", AttrValue::Type(DType::kFloat)}};
    join.inputs.push_back(
        AddHelper(node, "/cast", {Op::kCast, {constant("/int8", piece)}, types}, rewriter));
  }
  Value floats = join.inputs.front();
  if (!is_whole) {
    join.attrs = {{"T", AttrValue::Type(DType::kFloat)},
                  {"N", AttrValue::Int(std::ssize(join.inputs))}};
    join.inputs.push_back(constant("/axis", Tensor::OfInts(DType::kInt32, {}, {0})));
    const Value flat = AddHelper(node, "/flat", std::move(join), rewriter);
    const Value shape = constant("/shape", IntVector(integers.shape()));
    floats = AddHelper(node, "/whole", Typed(Op::kReshape, DType::kFloat, {flat, shape}), rewriter);
  }
  const std::vector<double> steps(rounded.steps.begin(), rounded.steps.end());
  const Value step = constant("/step", Tensor::OfDoubles(DType::kFloat, step_shape, steps));
  rewriter.Redefine(node, Typed(Op::kMul, DType::kFloat, {floats, step}));
}

}  // namespace

absl::Status QuantizeWeightsPerChannel(int64_t minimum_size, PassContext& context) {
  GF_ASSIGN_OR_RETURN(const Statistics statistics, StatisticsFor(context));
  for (const Node* node : context.graph().Nodes()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    if (node->erased()) continue;
    GF_ASSIGN_OR_RETURN(const auto weights,
                        FloatWeights::Of(*node, minimum_size, context.resources().budget));
    if (!weights || weights->tensor.rank() < 2 || weights->tensor.size() == 0) continue;
    if (!weights->finite) {
      context.Missed(*node, Because("its values have no finite range"));
      continue;
    }
    const Shape step_shape = StepShapeOf(*node, weights->tensor.shape());
    const Rounding rounding = RoundingFor(weights->tensor.shape(), step_shape);
    if (weights->tensor.size() < kLeastPerChannel * rounding.channels) continue;
    GF_ASSIGN_OR_RETURN(const ChannelWeights rounded,
                        ChannelWeights::Of(weights->tensor, rounding, context.resources()));
    context.rewriter().Begin("quantize_weights", *node);
    for (const Node* reader : ReadersOf(node->output())) {
      if (reader->input_count() != 2 || reader->input(1).node != node) continue;
      GF_RETURN_IF_ERROR(CorrectBias(*reader, weights->tensor, rounded, statistics, context));
    }
    Store(*node, rounded, step_shape, context.rewriter());
    context.rewriter().EraseOrphans();
  }
  return absl::OkStatus();
}

}  // namespace graphfold
