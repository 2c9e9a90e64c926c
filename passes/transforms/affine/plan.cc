#include "passes/transforms/affine/plan.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "passes/analysis/batch_norm.h"
#include "passes/transforms/affine/crossings.h"
#include "passes/transforms/affine/weights.h"

namespace graphfold {
namespace {

// How many ops a scaling may cross. This keeps a long run of them linear.
constexpr int kFarthest = 32;

using Verdict = std::optional<Refusal>;

// A value that must undergo, or that undergoes, `affine`.
struct WorkItem {
  const Node* node;
  // The node that the search came from, and the input that joins the two.
  const Node* from;
  int slot;
  Affine affine;
  int distance = 0;
  // Going back: the step that could become a BiasAdd, if `node` is a layer.
  const Node* bias_host = nullptr;
};

class Planner {
 public:
  Planner(absl::Span<const Step> steps, const FoldScope& scope, PassContext& context)
      : scope_(scope), context_(context), plan_{{steps.rbegin(), steps.rend()}} {}

  OrRefusal<FoldPlan> Run(WorkItem start, Verdict (Planner::*visit)(WorkItem)) && {
    plan_.backward = visit == &Planner::VisitBackward;
    worklist_.push_back(std::move(start));
    for (size_t i = 0; i < worklist_.size(); ++i) {
      WorkItem item = std::move(worklist_[i]);
      if (item.distance > kFarthest) return Refusal{Reason::kNoLayer, item.node};
      if (const Verdict refusal = (this->*visit)(std::move(item))) return *refusal;
    }
    return std::move(plan_);
  }

  Verdict VisitBackward(WorkItem item) {
    const Node& node = *item.node;
    const std::optional<Layer> layer = LayerAt(node);
    std::optional<OrRefusal<Step>> step = layer ? std::nullopt : StepOf(node, scope_, context_);
    if (step && step->ok() && node.op() == Op::kCast) step.reset();
    if (!layer && !step && !MayCross(node))
      return Refusal{IsKnownToEngine(node) ? Reason::kNotAttempted : Reason::kNoLayer, &node};
    if (step && !step->ok()) {
      return HasTrait(node, kBatchNorm) ? Refusal{Reason::kNoLayer, &node} : step->refusal();
    }
    if (const Verdict refusal = ChangeRefusal(node, *item.from))
      return RefusalForSharedValue(*refusal, layer.has_value(), item);
    if (layer) return AbsorbOutput(*layer, item);
    if (step) return ComposeWithEarlierStep(std::move(**step), item);
    OrRefusal<std::vector<InputChange>> changes = CrossBackward(node, item.affine, context_);
    if (!changes.ok()) return changes.refusal();
    for (InputChange& change : *changes) {
      worklist_.push_back({node.input(change.slot).node, &node, change.slot,
                           std::move(change.affine), item.distance + 1});
    }
    return std::nullopt;
  }

  // `item.node` is a value that undergoes the scaling; each of its readers must take it.
  Verdict VisitForward(WorkItem item) {
    const Node& node = *item.node;
    if (node.pinned())
      return Refusal{node.opaque() ? Reason::kValueFed : Reason::kValueRequested, &node};
    const std::vector<Link> readers = ValueReaders(node);
    if (readers.empty()) return Refusal{Reason::kNoLayer, &node};
    for (const Link& use : readers) {
      const Node& reader = *use.node;
      if (const std::optional<Layer> layer = LayerAt(reader);
          layer && use.slot == layer->data_slot) {
        if (const Verdict refusal = AbsorbInput(*layer, item.affine)) return refusal;
        continue;
      }
      if (reader.op() != Op::kIdentity && !MayCross(reader))
        return Refusal{Reason::kNoLayer, &reader};
      OrRefusal<Affine> affine = reader.op() == Op::kIdentity
                                     ? item.affine
                                     : CrossForward(reader, use.slot, item.affine, context_);
      if (!affine.ok()) return affine.refusal();
      worklist_.push_back({&reader, &node, use.slot, std::move(*affine), item.distance + 1});
    }
    return std::nullopt;
  }

 private:
  std::optional<Layer> LayerAt(const Node& node) const {
    return scope_.layers.Has(node.op()) ? Layer::Of(node) : std::nullopt;
  }

  bool MayCross(const Node& node) const {
    return scope_.crossings.Has(node.op()) && IsCrossing(node);
  }

  // Whether the whole engine would go on at `node`, where a part of it stops.
  bool IsKnownToEngine(const Node& node) const {
    return Layer::Of(node) || IsCrossing(node) ||
           (node.op() != Op::kCast && StepOf(node, FoldScope(), context_));
  }

  // That an op in between is shared is worth saying only if the scaling could have crossed it.
  Refusal RefusalForSharedValue(Refusal refusal, bool is_layer, const WorkItem& item) {
    if (is_layer || item.node->opaque() || !MayCross(*item.node)) return refusal;
    const auto changes = CrossBackward(*item.node, item.affine, context_);
    return changes.ok() ? refusal : changes.refusal();
  }

  // An earlier step, such as a bias, joins the scaling.
  Verdict ComposeWithEarlierStep(Step step, const WorkItem& item) {
    std::optional<Affine> both = step.affine.Then(item.affine);
    if (!both) return Refusal{Reason::kNotPerChannel, step.node};
    if (CancelsLargeShift(step.affine, item.affine, step.dtype))
      return Refusal{Reason::kPrecisionLoss, step.node};
    worklist_.push_back({step.input().node, step.node, step.data_slot, *std::move(both),
                         item.distance + 1,
                         item.bias_host != nullptr ? item.bias_host : step.node});
    plan_.steps.push_back(std::move(step));
    return std::nullopt;
  }

  Verdict DeviceRefusal(const Node& layer) const {
    if (!scope_.needs_one_device) return std::nullopt;
    for (const Step& step : plan_.steps) {
      for (const Node* node : {step.node, step.node->input(1 - step.data_slot).node}) {
        if (node->device() != layer.device())
          return Refusal{Reason::kDeviceMismatch, node == step.node ? &layer : node};
      }
    }
    return std::nullopt;
  }

  // The channels of the layer's output, by its shape; negative if they are not known.
  int64_t OutputWidth(const Layer& layer) const {
    const PartialShape shape = context_.shapes().Of(layer.node->output());
    return shape ? shape->end()[layer.output_channel_axis] : kUnknownSize;
  }

  // layer(x, w) * scale + shift = layer(x, w * scale) + shift
  Verdict AbsorbOutput(const Layer& layer, const WorkItem& item) {
    const Node& node = *layer.node;
    const Affine& affine = item.affine;
    if (const Verdict refusal = DeviceRefusal(node)) return refusal;
    const bool data_is_constant = context_.constants().IsConstant(node.input(layer.data_slot));
    Absorption absorption{.layer = layer, .slot = layer.weights_slot, .bias_host = item.bias_host};
    OrRefusal<ConstantValue> constant = WeightsOf(node, absorption.slot, layer.dtype, context_);
    if (constant.ok() && data_is_constant && scope_.spares_constant_layers)
      return Refusal{Reason::kNotAttempted, &node};
    // A layer is linear in its data too.
    const bool into_data =
        !constant.ok() && data_is_constant && affine.uniform() && !affine.shifts();
    if (into_data) {
      absorption.slot = layer.data_slot;
      constant = WeightsOf(node, absorption.slot, layer.dtype, context_);
    }
    if (!constant.ok()) return constant.refusal();

    const Shape& shape = constant->stored.shape();
    const std::optional<int64_t> channels = into_data ? 1 : layer.OutputChannels(shape);
    if (!channels) return Refusal{Reason::kMalformed, &node};
    const int lowest_rank = layer.may_give_vector ? 1 : 2;
    const int rank =
        layer.rank > 0 ? layer.rank : context_.shapes().RankOf(node.output()).value_or(lowest_rank);
    if (affine.rank > rank || (!affine.uniform() && (affine.axis != layer.output_channel_axis ||
                                                     affine.size() != *channels))) {
      return Refusal{Reason::kNotPerChannel, &node};
    }
    if (affine.scales()) {
      const Affine spread = affine.Spread(*channels);
      absorption.scaling =
          into_data ? ChannelFactors{spread.scale} : layer.ScalingOutput(shape, spread.scale);
    }
    if (affine.shifts() || scope_.keeps_zero_bias) {
      // The filter of a transposed convolution shows the channels of one group only.
      const bool may_have_more = layer.kind == Layer::Kind::kTransposed && affine.uniform();
      const int64_t biases = may_have_more ? OutputWidth(layer) : *channels;
      if (biases < 1 || biases > kMostChannels) return Refusal{Reason::kShapeUnknown, &node};
      absorption.bias = affine.Spread(biases).shift;
    }
    if (const Node& reader = *item.from;
        reader.op() == Op::kConcat || reader.op() == Op::kConcatV2) {
      absorption.bias_add_name =
          absl::StrCat(reader.name(), "_bn_in", item.slot - ConcatSlots(reader).first);
    }
    return Finish(std::move(absorption), *constant);
  }

  // layer(x * scale + shift, w) = layer(x, w * scale) + layer(shift, w)
  Verdict AbsorbInput(const Layer& layer, const Affine& affine) {
    const Node& node = *layer.node;
    if (node.opaque()) return Refusal{Reason::kValueFed, &node};
    Absorption absorption{.layer = layer, .slot = layer.weights_slot};
    const OrRefusal<ConstantValue> weights =
        WeightsOf(node, absorption.slot, layer.dtype, context_);
    if (!weights.ok()) return weights.refusal();
    const Shape& shape = weights->stored.shape();
    if (!layer.OutputChannels(shape)) return Refusal{Reason::kMalformed, &node};
    if (!affine.uniform() &&
        (affine.axis != layer.input_channel_axis || !layer.Reads(shape, affine.size()))) {
      return Refusal{Reason::kNotPerChannel, &node};
    }
    const Affine spread =
        affine.Spread(affine.uniform() ? layer.InputChannelsPerGroup(shape) : affine.size());
    if (affine.scales()) {
      // A copy of shared weights is a high price for a plain scaling.
      if (ExclusiveSource(node, absorption.slot) == nullptr &&
          std::ranges::none_of(plan_.steps, &Step::is_batch_norm)) {
        return Refusal{Reason::kValueShared, node.input(absorption.slot).node};
      }
      absorption.scaling = layer.ScalingInput(shape, spread.scale);
    }
    if (affine.shifts()) {
      if (layer.SeesPadding(shape)) return Refusal{Reason::kZeroPadding, &node};
      if (RisksCancellation(affine, layer.dtype)) return Refusal{Reason::kPrecisionLoss, &node};
      const std::optional<Tensor> loaded = context_.constants().Load(*weights);
      if (!loaded) return Refusal{Reason::kTooLarge, &node};
      absorption.bias = layer.ResponseTo(*loaded, spread.shift);
    }
    return Finish(std::move(absorption), *weights);
  }

  Verdict Finish(Absorption absorption, const ConstantValue& constant) {
    const Node& node = *absorption.layer.node;
    if (!FitIn(absorption.layer.dtype, absorption.bias) ||
        !FitIn(DType::kDouble, absorption.scaling.factors)) {
      return Refusal{Reason::kNotFinite, &node};
    }
    // A BiasAdd takes no vector.
    if (!absorption.bias.empty() && absorption.layer.may_give_vector &&
        context_.shapes().RankOf(node.output()).value_or(0) < 2) {
      return Refusal{Reason::kShapeUnknown, &node};
    }
    if (!absorption.scaling.factors.empty()) {
      absorption.scaling.pass = context_.findings().passes_run;
      OrRefusal<StoredTensor> scaled =
          ScaledWeights(node, constant.stored, absorption.scaling, context_.resources());
      if (!scaled.ok()) return scaled.refusal();
      absorption.scaled = std::move(*scaled);
    }
    absorption.anchors = constant.anchors;
    if (absorption.bias_add_name.empty())
      absorption.bias_add_name = absl::StrCat(node.name(), "/biasadd");
    plan_.absorptions.push_back(std::move(absorption));
    return std::nullopt;
  }

  const FoldScope& scope_;
  PassContext& context_;
  FoldPlan plan_;
  std::vector<WorkItem> worklist_;
};

}  // namespace

OrRefusal<FoldPlan> PlanBackward(absl::Span<const Step> steps, const FoldScope& scope,
                                 PassContext& context) {
  const Step& first = steps.front();
  return Planner(steps, scope, context)
      .Run({first.input().node, first.node, first.data_slot, Composed(steps), 0, steps.back().node},
           &Planner::VisitBackward);
}

OrRefusal<FoldPlan> PlanForward(absl::Span<const Step> steps, const FoldScope& scope,
                                PassContext& context) {
  // Without a step that broadcast its input, the layer would get a smaller one.
  for (const Step& step : steps) {
    const Op op = step.node->op();
    if (HasTrait(op, kBatchNorm) || op == Op::kBiasAdd || op == Op::kBiasAddV1) continue;
    if (step.affine.uniform() && step.affine.rank == 0) continue;
    if (const auto risk = BroadcastRisk(step.affine, context.shapes().Of(step.input()))) {
      return Refusal{*risk, step.input().node};
    }
  }
  return Planner(steps, scope, context)
      .Run({steps.back().node, nullptr, 0, Composed(steps)}, &Planner::VisitForward);
}

}  // namespace graphfold
