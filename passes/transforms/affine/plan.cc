#include "passes/transforms/affine/plan.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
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
  Value value;
  // The node that the search came from, and the input that joins the two.
  const Node* from;
  int slot;
  Affine affine;
  int distance = 0;
  // Going back: the step that could become a BiasAdd, if the value is a layer's.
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
      if (item.distance > kFarthest) return Refusal{Reason::kNoLayer, item.value.node};
      const Verdict refusal = (this->*visit)(std::move(item));
      if (refusal) return product_ == nullptr ? *refusal : Refusal{Reason::kNoLayer, product_};
    }
    return std::move(plan_);
  }

  Verdict VisitBackward(WorkItem item) {
    const Node& node = *item.value.node;
    const std::optional<Layer> layer = LayerAt(node);
    const bool only_scales = item.affine.uniform() && !item.affine.shifts();
    if (!layer && only_scales && context_.constants().IsConstant(item.value))
      return AbsorbInConstant(item);
    std::optional<OrRefusal<Step>> step = layer ? std::nullopt : StepOf(node, scope_, context_);
    if (step && step->ok() && node.op() == Op::kCast) step.reset();
    // A sum with a constant of several axes is no step, but one factor can go into both terms.
    if (step && !step->ok() && step->refusal().reason == Reason::kNotPerChannel && only_scales &&
        MayCross(node)) {
      step.reset();
    }
    if (!layer && !step && !MayCross(node))
      return Refusal{IsKnownToEngine(node) ? Reason::kNotAttempted : Reason::kNoLayer, &node};
    if (step && !step->ok()) {
      return HasTrait(node, kBatchNorm) ? Refusal{Reason::kNoLayer, &node} : step->refusal();
    }
    if (const Verdict refusal = ChangeRefusal(item.value, *item.from))
      return RefusalForSharedValue(*refusal, layer.has_value(), item);
    if (layer) return AbsorbOutput(*layer, item);
    if (step) return ComposeWithEarlierStep(std::move(**step), item);
    OrRefusal<std::vector<Change>> changes = CrossBackward(item.value, item.affine, context_);
    if (!changes.ok()) return changes.refusal();
    const bool is_split = RecordOf(node.op()).crossing.form == Crossing::kSplit;
    if (is_split && WasReached(node)) return Refusal{Reason::kValueShared, &node};
    has_crossed_split_ |= is_split;
    for (Change& change : *changes) {
      worklist_.push_back({node.input(change.index), &node, change.index, std::move(change.affine),
                           item.distance + 1});
    }
    return std::nullopt;
  }

  // `item.value` undergoes the scaling; each of its readers must take it.
  Verdict VisitForward(WorkItem item) {
    const Node& node = *item.value.node;
    if (node.opaque() || node.requested(item.value.port))
      return Refusal{node.opaque() ? Reason::kValueFed : Reason::kValueRequested, &node};
    const std::vector<Link> readers = ValueReaders(item.value);
    if (readers.empty()) return Refusal{Reason::kNoLayer, &node};
    for (const Link& use : readers) {
      const Node& reader = *use.node;
      if (WasReached(reader)) return Refusal{Reason::kNoLayer, &reader};
      if (const std::optional<Layer> layer = LayerAt(reader);
          layer && use.slot == layer->data_slot) {
        if (const Verdict refusal = AbsorbInput(*layer, item.affine)) return refusal;
        continue;
      }
      if (reader.op() != Op::kIdentity && !MayCross(reader))
        return Refusal{Reason::kNoLayer, &reader};
      OrRefusal<std::vector<Change>> changes =
          reader.op() == Op::kIdentity ? std::vector<Change>{{0, item.affine}}
                                       : CrossForward(reader, use.slot, item.affine, context_);
      if (!changes.ok()) return changes.refusal();
      for (Change& change : *changes) {
        worklist_.push_back({reader.output(change.index), &node, use.slot, std::move(change.affine),
                             item.distance + 1});
      }
    }
    return std::nullopt;
  }

 private:
  // Two ways into one concat or split would each plan as if the other changed nothing.
  bool WasReached(const Node& node) { return !reached_.insert(&node).second; }

  std::optional<Layer> LayerAt(const Node& node) const {
    const std::optional<Layer> layer =
        scope_.layers.Has(node.op()) ? Layer::Of(node) : std::nullopt;
    Constants& constants = context_.constants();
    if (!layer || constants.IsConstant(node.input(1)) || !constants.IsConstant(node.input(0)))
      return layer;
    return layer->WithWeightsOnTheLeft().value_or(*layer);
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
    if (is_layer || item.value.node->opaque() || !MayCross(*item.value.node)) return refusal;
    const auto changes = CrossBackward(item.value, item.affine, context_);
    return changes.ok() ? refusal : changes.refusal();
  }

  // An earlier step, such as a bias, joins the scaling.
  Verdict ComposeWithEarlierStep(Step step, const WorkItem& item) {
    std::optional<Affine> both = step.affine.Then(item.affine);
    if (!both) return Refusal{Reason::kNotPerChannel, step.node};
    if (CancelsLargeShift(step.affine, item.affine, step.dtype))
      return Refusal{Reason::kPrecisionLoss, step.node};
    worklist_.push_back({step.input(), step.node, step.data_slot, *std::move(both),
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

  Verdict AbsorbInConstant(const WorkItem& item) {
    const DType dtype = item.value.dtype();
    const OrRefusal<ConstantValue> constant = WeightsOf(*item.from, item.slot, dtype, context_);
    if (!constant.ok()) return constant.refusal();
    return Finish({.layer = {.node = item.from, .dtype = dtype},
                   .slot = item.slot,
                   .scaling = {item.affine.scale}},
                  *constant);
  }

  // A layer is linear in its data too, so one factor can go there if the weights cannot take it.
  // This is how attention's scale reaches the query's weights.
  bool MayScaleData(const Layer& layer, const Affine& affine, Refusal refusal) const {
    if (!affine.uniform() || affine.shifts()) return false;
    if (context_.constants().IsConstant(layer.node->input(layer.data_slot))) return true;
    // An activation of 16 bits has no range to spare.
    return refusal.reason == Reason::kNoLayer && scope_.crossings.Has(layer.node->op()) &&
           SizeOf(layer.dtype) >= sizeof(float);
  }

  // layer(x, w) * scale + shift = layer(x, w * scale) + shift
  Verdict AbsorbOutput(const Layer& layer, const WorkItem& item) {
    const Node& node = *layer.node;
    const Affine& affine = item.affine;
    if (const Verdict refusal = DeviceRefusal(node)) return refusal;
    const Value data = node.input(layer.data_slot);
    Absorption absorption{.layer = layer, .slot = layer.weights_slot, .bias_host = item.bias_host};
    const OrRefusal<ConstantValue> constant =
        WeightsOf(node, absorption.slot, layer.dtype, context_);
    if (constant.ok() && scope_.spares_constant_layers && context_.constants().IsConstant(data))
      return Refusal{Reason::kNotAttempted, &node};
    if (!constant.ok() && !MayScaleData(layer, affine, constant.refusal()))
      return constant.refusal();
    const int lowest_rank = layer.may_give_vector ? 0 : 2;
    const int rank =
        layer.rank > 0 ? layer.rank : context_.shapes().RankOf(node.output()).value_or(lowest_rank);
    if (affine.rank > std::max(rank, constant.ok() ? 1 : 0))
      return Refusal{Reason::kNotPerChannel, &node};
    if (!constant.ok()) {
      if (!context_.constants().IsConstant(data) && product_ == nullptr) product_ = &node;
      worklist_.push_back({data, &node, layer.data_slot, {affine.scale}, item.distance + 1});
      return std::nullopt;
    }

    const Shape& shape = constant->stored.shape();
    const std::optional<int64_t> channels = layer.OutputChannels(shape);
    if (!channels) return Refusal{Reason::kMalformed, &node};
    if (!affine.uniform() &&
        (affine.axis != layer.output_channel_axis || affine.size() != *channels))
      return Refusal{Reason::kNotPerChannel, &node};
    // Each step of an unrolled LSTM would get weights or a bias of its own.
    if (has_crossed_split_ && ExclusiveSource(node, absorption.slot) == nullptr)
      return Refusal{Reason::kValueShared, node.input(absorption.slot).node};
    if (affine.scales())
      absorption.scaling = layer.ScalingOutput(shape, affine.Spread(*channels).scale);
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
    if (!layer.OutputChannels(weights->stored.shape())) return Refusal{Reason::kMalformed, &node};
    const Shape shape = layer.WithOneOutputAxis(weights->stored.shape());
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
      absorption.bias =
          layer.ResponseTo(*Tensor::View(layer.dtype, shape, loaded->bytes()), spread.shift);
      if (layer.output_axes > 1) {
        absorption.bias_shape =
            Shape(loaded->shape().end() - layer.output_axes, loaded->shape().end());
        JoinWideBias(absorption);
      }
    }
    return Finish(std::move(absorption), *weights);
  }

  // A bias of several axes is no step, so no later fold would join it with the layer's own.
  void JoinWideBias(Absorption& absorption) {
    const Node& node = *absorption.layer.node;
    if (node.pinned() || node.uses().size() != 1) return;
    const auto [sum, slot] = node.uses().front();
    if (!HasTrait(*sum, kAdds) || sum->opaque() || slot != 0) return;
    const std::optional<ConstantFacts> own = context_.constants().Describe(sum->input(1));
    if (!own || own->shape != absorption.bias_shape || !own->anchors.empty()) return;
    const std::optional<Tensor> terms = context_.constants().TensorOf(sum->input(1));
    if (!terms || terms->dtype() != absorption.layer.dtype) return;
    for (int64_t i = 0; i < terms->size(); ++i) absorption.bias[i] += terms->DoubleAt(i);
    absorption.bias_host = sum;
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
    // The channels are the rows, along which no BiasAdd runs.
    if (absorption.layer.weights_slot == 0)
      absorption.bias_shape = {std::ssize(absorption.bias), 1};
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
  // Going back: the first product of two activations on the way, which any refusal is then about.
  const Node* product_ = nullptr;
  bool has_crossed_split_ = false;
  absl::flat_hash_set<const Node*> reached_;
};

OrRefusal<FoldPlan> PlanToMoveForward(absl::Span<const Step> steps, Affine affine,
                                      const FoldScope& scope, PassContext& context) {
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
      .Run({steps.back().node->output(), nullptr, 0, std::move(affine)}, &Planner::VisitForward);
}

}  // namespace

OrRefusal<FoldPlan> PlanBackward(absl::Span<const Step> steps, const FoldScope& scope,
                                 PassContext& context) {
  const Step& first = steps.front();
  return Planner(steps, scope, context)
      .Run({first.input(), first.node, first.data_slot, Composed(steps), 0, steps.back().node},
           &Planner::VisitBackward);
}

OrRefusal<FoldPlan> PlanForward(absl::Span<const Step> steps, const FoldScope& scope,
                                PassContext& context) {
  return PlanToMoveForward(steps, Composed(steps), scope, context);
}

OrRefusal<FoldPlan> PlanScaleForward(absl::Span<const Step> steps, const FoldScope& scope,
                                     PassContext& context) {
  Affine scaling = Composed(steps);
  Affine remainder = scaling;
  for (int64_t i = 0; i < scaling.size(); ++i) remainder.shift[i] /= scaling.scale[i];
  std::ranges::fill(scaling.shift, 0);
  std::ranges::fill(remainder.scale, 1);
  if (!remainder.finite() || HasLargeShift(remainder, steps.back().dtype))
    return Refusal{Reason::kPrecisionLoss, steps.back().node};
  OrRefusal<FoldPlan> plan = PlanToMoveForward(steps, std::move(scaling), scope, context);
  if (plan.ok()) plan->remainder = std::move(remainder);
  return plan;
}

}  // namespace graphfold
