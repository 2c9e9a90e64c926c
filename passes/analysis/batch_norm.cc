#include "passes/analysis/batch_norm.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

std::optional<BatchNorm> OfLegacy(const Node& node) {
  const std::optional<float> epsilon = node.FloatAttr("variance_epsilon");
  const std::optional<bool> scales = node.BoolAttr("scale_after_normalization");
  if (!epsilon || !scales) return std::nullopt;
  return BatchNorm{.node = &node,
                   .x = node.input(0),
                   .gamma = *scales ? std::optional(node.input(4)) : std::nullopt,
                   .beta = node.input(3),
                   .mean = node.input(1),
                   .variance = node.input(2),
                   .epsilon = *epsilon,
                   .dtype = node.output_type(),
                   .parameter_dtype = node.output_type()};
}

std::optional<BatchNorm> OfFused(const Node& node) {
  const std::optional<float> epsilon = node.FloatAttr("epsilon");
  const std::optional<bool> is_training = node.BoolAttr("is_training");
  const absl::string_view format = node.StringAttr("data_format").value_or("");
  const bool is_volume = format == "NDHWC" || format == "NCDHW";
  if (!epsilon || !is_training || (!is_volume && format != "NHWC" && format != "NCHW")) {
    return std::nullopt;
  }
  const int rank = is_volume ? 5 : 4;
  return BatchNorm{.node = &node,
                   .x = node.input(0),
                   .gamma = node.input(1),
                   .beta = node.input(2),
                   .mean = node.input(3),
                   .variance = node.input(4),
                   .epsilon = *epsilon,
                   .is_training = *is_training,
                   .dtype = node.output_type(0),
                   .parameter_dtype = node.output_type(1),
                   .rank = rank,
                   .channel_axis = HasChannelsFirst(node) ? 1 : rank - 1};
}

OrRefusal<Tensor> Parameter(Value value, const BatchNorm& batch_norm, Constants& constants,
                            NodeList& anchors) {
  const std::optional<ConstantValue> constant = constants.Find(value);
  if (!constant) return Refusal{Reason::kParametersNotConstant, value.node};
  const Shape& shape = constant->stored.shape();
  const Refusal malformed{Reason::kMalformed, value.node};
  if (shape.size() != 1 || shape[0] < 1 || shape[0] > kMostChannels ||
      constant->stored.dtype() != batch_norm.parameter_dtype) {
    return malformed;
  }
  std::optional<Tensor> tensor = constants.Load(*constant);
  if (!tensor) return malformed;
  MergeAnchors(anchors, constant->anchors);
  return *std::move(tensor);
}

}  // namespace

std::optional<BatchNorm> BatchNorm::Of(const Node& node) {
  if (!HasTrait(node, kBatchNorm)) return std::nullopt;
  const std::optional<BatchNorm> view =
      node.op() == Op::kBatchNormWithGlobalNormalization ? OfLegacy(node) : OfFused(node);
  return view && IsFloating(view->dtype) && IsFloating(view->parameter_dtype) ? view : std::nullopt;
}

OrRefusal<BatchNorm> InferenceBatchNorm(const Node& node) {
  const std::optional<BatchNorm> view = BatchNorm::Of(node);
  if (!view) return Refusal{Reason::kMalformed, &node};
  if (node.opaque()) return Refusal{Reason::kValueFed, &node};
  if (view->is_training) return Refusal{Reason::kTrainingMode, &node};
  if (!node.later_outputs_used()) return *view;
  for (const Link& use : node.uses()) {
    if (use.node->input(use.slot).port != 0) return Refusal{Reason::kStatisticsInUse, use.node};
  }
  return Refusal{Reason::kStatisticsInUse, &node};
}

OrRefusal<ScaleAndShift> ScaleAndShiftOf(const BatchNorm& batch_norm, Constants& constants) {
  ScaleAndShift result;
  absl::InlinedVector<Tensor, 4> parameters;
  for (const Value value : {batch_norm.variance, batch_norm.mean, batch_norm.beta,
                            batch_norm.gamma.value_or(batch_norm.variance)}) {
    OrRefusal<Tensor> parameter = Parameter(value, batch_norm, constants, result.anchors);
    if (!parameter.ok()) return parameter.refusal();
    parameters.push_back(std::move(*parameter));
    if (parameters.back().size() != parameters[0].size())
      return Refusal{Reason::kMalformed, value.node};
  }
  result.lineage = {constants.Describe(batch_norm.variance)->lineage.source, /*has_root=*/true};
  const int64_t channels = parameters[0].size();
  result.scale.resize(channels);
  result.shift.resize(channels);
  for (int64_t i = 0; i < channels; ++i) {
    const auto parameter = [&](int index) {
      return FlushDenormal(batch_norm.parameter_dtype, parameters[index].DoubleAt(i));
    };
    const double gamma = batch_norm.gamma ? parameter(3) : 1;
    result.scale[i] = gamma / std::sqrt(parameter(0) + batch_norm.epsilon);
    result.shift[i] = parameter(2) - parameter(1) * result.scale[i];
    if (!std::isfinite(result.scale[i]) || !std::isfinite(result.shift[i])) {
      return Refusal{Reason::kNotFinite, batch_norm.node};
    }
  }
  return result;
}

OrRefusal<ScaleAndShift> StorableScaleAndShiftOf(const BatchNorm& batch_norm,
                                                 Constants& constants) {
  OrRefusal<ScaleAndShift> terms = ScaleAndShiftOf(batch_norm, constants);
  if (terms.ok() &&
      !(FitIn(batch_norm.dtype, terms->scale) && FitIn(batch_norm.dtype, terms->shift))) {
    return Refusal{Reason::kNotFinite, batch_norm.node};
  }
  return terms;
}

bool IsLayerNorm(const Node& node, Constants& constants) {
  const std::optional<BatchNorm> view = BatchNorm::Of(node);
  if (!view || !view->is_training || view->channel_axis != 1 || node.later_outputs_used())
    return false;
  const auto is_uniform = [&](Value parameter) {
    if (parameter.node->op() == Op::kFill) return true;
    const std::optional<Tensor> tensor = constants.TensorOf(parameter);
    if (!tensor || !IsFloating(tensor->dtype())) return false;
    const std::vector<double> values = *tensor->Doubles();
    return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
  };
  return view->x.node->op() == Op::kReshape && is_uniform(*view->gamma) && is_uniform(view->beta);
}

std::optional<Lineage> RootFactorOf(const Node& node, Constants& constants) {
  const bool divides = HasTrait(node, kDivides);
  if (!divides && node.op() != Op::kMul) return std::nullopt;
  for (int slot = divides ? 1 : 0; slot < 2; ++slot) {
    const std::optional<ConstantFacts> factor = constants.Describe(node.input(slot));
    if (!factor || !factor->lineage.has_root || factor->shape.empty()) continue;
    if (!constants.IsConstant(node.input(1 - slot))) return factor->lineage;
  }
  return std::nullopt;
}

const void* StatisticsOf(const Node& node, Constants& constants) {
  const std::optional<BatchNorm> view = BatchNorm::Of(node);
  if (!view) return RootFactorOf(node, constants).value_or(Lineage{&node}).source;
  if (const std::optional<ConstantFacts> variance = constants.Describe(view->variance))
    return view->is_training ? &node : variance->lineage.source;
  const Node* source = view->variance.node;
  while (source->op() == Op::kIdentity || source->op() == Op::kReadVariableOp)
    source = source->input(0).node;
  return source;
}

}  // namespace graphfold
