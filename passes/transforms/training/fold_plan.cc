#include "passes/transforms/training/fold_plan.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "passes/analysis/patterns.h"
#include "passes/transforms/training/quantizer_site.h"
#include "passes/transforms/training/variables.h"

namespace graphfold {
namespace {

// Nothing if a step of the match succeeded.
using Obstacle = std::optional<Refusal>;

// Fills in a TrainingFold, working outwards from the batch norm.
class Planner {
 public:
  Planner(const Node& batch_norm, PassContext& context)
      : context_(context), shapes_(context.shapes()) {
    fold_.batch_norm = fold_.result = &batch_norm;
    fold_.bypassed = {&batch_norm};
  }

  void Start(const BatchNorm& op) {
    fold_.spelling = op;
    fold_.input = op.x;
  }

  void Start(const UnfusedBatchNorm& parts) {
    fold_.spelling = parts;
    fold_.input = parts.x;
    fold_.bypassed.push_back(parts.product);
  }

  OrRefusal<TrainingFold> Plan(bool is_training, bool is_copy) && {
    for (const auto step : {&Planner::FindLayer, &Planner::CheckWeights, &Planner::CheckBetween,
                            &Planner::CheckChannels}) {
      if (const Obstacle obstacle = (this->*step)()) return *obstacle;
    }
    if (const Obstacle obstacle = is_copy ? std::nullopt : CheckEnds()) return *obstacle;
    if (const Obstacle obstacle = is_training ? FindAverages() : std::nullopt) return *obstacle;
    return std::move(fold_);
  }

 private:
  const BatchNorm* fused() const { return std::get_if<BatchNorm>(&fold_.spelling); }
  const UnfusedBatchNorm* unfused() const { return std::get_if<UnfusedBatchNorm>(&fold_.spelling); }

  // Steps back over `node`, and over the Identity and Squeeze nodes before it.
  const Node* Bypass(const Node& node, int slot) {
    fold_.bypassed.push_back(&node);
    return BypassIdentities(node.input(slot).node);
  }

  const Node* BypassIdentities(const Node* node) {
    for (; IsOneOf(*node, {Op::kIdentity, Op::kSqueeze}); node = node->input(0).node) {
      fold_.bypassed.push_back(node);
      if (node->op() == Op::kSqueeze) between_.push_back(node);
    }
    return node;
  }

  static bool LeadsToLayer(Value value) {
    const Value source = Behind(value, {Op::kIdentity, Op::kSqueeze, Op::kBatchToSpaceND});
    return Layer::Of(*source.node).has_value();
  }

  // Under mixed precision, Keras normalizes in float.
  static bool Widens(const Node& node) {
    return node.op() == Op::kCast && node.output_type() == DType::kFloat &&
           (node.input_type(0) == DType::kHalf || node.input_type(0) == DType::kBfloat16);
  }

  Obstacle FindLayer() {
    const Node* node = BypassIdentities(fold_.input.node);
    if (fused() != nullptr && node->op() == Op::kReshape && between_.empty()) {
      reshape_ = node;
      fold_.input = node->input(0);
      node = Bypass(*node, 0);
    }
    if (Widens(*node)) node = Bypass(*node, 0);
    if (IsSum(*node) || IsOneOf(*node, {Op::kBiasAdd, Op::kBiasAddV1})) {
      const int slot = IsSum(*node) && !LeadsToLayer(node->input(0)) ? 1 : 0;
      if (!LeadsToLayer(node->input(slot))) return Refusal{Reason::kNoLayer, node};
      fold_.bias = {node, 1 - slot};
      between_.push_back(node);
      node = Bypass(*node, slot);
    }
    if (node->op() == Op::kBatchToSpaceND) {
      between_.push_back(node);
      node = Bypass(*node, 0);
    }
    const std::optional<Layer> layer = Layer::Of(*node);
    if (!layer || layer->rank == 0) return Refusal{Reason::kNoLayer, node};
    if (reshape_ != nullptr &&
        (layer->rank != 2 || std::ranges::count(between_, Op::kSqueeze, &Node::op) > 0)) {
      return Refusal{Reason::kNoLayer, reshape_};
    }
    fold_.layer = *layer;
    fold_.layout = {layer->rank, layer->rank + layer->output_channel_axis};
    fold_.parameter_dtype =
        fused() != nullptr ? fused()->parameter_dtype : fold_.result->output_type();
    return std::nullopt;
  }

  Obstacle CheckWeights() {
    const Node& layer = *fold_.layer.node;
    const Value weights = layer.input(fold_.layer.weights_slot);
    const Node* source = Behind(Behind(weights, kReshapes), {Op::kCast}).node;
    if (IsDelay(*source)) source = source->input(1).node;
    if (HasTrait(*source, kQuantizes)) return Refusal{Reason::kWeightsQuantized, source};
    const PartialShape shape = shapes_.Of(weights);
    if (!shape || !ElementCount(*shape)) return Refusal{Reason::kShapeUnknown, weights.node};
    const std::optional<int64_t> channels = fold_.layer.OutputChannels(*shape);
    if (!channels) return Refusal{Reason::kMalformed, &layer};
    fold_.weights_shape = *shape;
    fold_.layout.channels = *channels;
    return std::nullopt;
  }

  // Follows the channel axis from the layer to the batch norm.
  Obstacle CheckBetween() {
    for (auto each = between_.rbegin(); each != between_.rend(); ++each) {
      const Node& node = **each;
      if (fold_.bias && &node == fold_.bias->node) {
        if (const Obstacle obstacle = CheckBias(*fold_.bias)) return obstacle;
        continue;
      }
      const bool keeps_channels = node.op() == Op::kSqueeze ? Squeeze(node) : KeepsChannels(node);
      if (!keeps_channels) return Refusal{Reason::kNotPerChannel, &node};
      fold_.rearrangements.push_back(&node);
    }
    return std::nullopt;
  }

  Obstacle CheckBias(Link bias) {
    const Node& sum = *bias.node;
    if (IsSum(sum)) {
      if (CheckPerChannel(sum.input(bias.slot))) return Refusal{Reason::kNoLayer, &sum};
      return std::nullopt;
    }
    const int axis = sum.StringAttr("data_format") == "NCHW" ? 1 : fold_.layout.rank - 1;
    if (axis != fold_.layout.axis) return Refusal{Reason::kNotPerChannel, &sum};
    return std::nullopt;
  }

  // Takes the axes that `squeeze` lists out of the layout. False unless they are all spatial.
  bool Squeeze(const Node& squeeze) {
    const ChannelLayout before = fold_.layout;
    std::set<int64_t> axes;
    for (const int64_t axis : squeeze.IntsAttr("squeeze_dims")) {
      axes.insert(axis < 0 ? axis + before.rank : axis);
    }
    for (const int64_t axis : axes) {
      if (axis <= 0 || axis >= before.rank || axis == before.axis) return false;
      --fold_.layout.rank;
      if (axis < before.axis) --fold_.layout.axis;
    }
    return !axes.empty();
  }

  Obstacle CheckChannels() {
    if (const UnfusedBatchNorm* parts = unfused()) {
      if (const Node* selector = parts->ModeSelector()) {
        return Refusal{Reason::kModeChosenAtRunTime, selector};
      }
      for (const Value vector : {parts->mean, parts->variance, parts->scale, parts->shift}) {
        if (const Obstacle obstacle = CheckPerChannel(vector)) return obstacle;
      }
      if (shapes_.RankOf(parts->epsilon) == 0) return std::nullopt;
      return Refusal{Reason::kMalformed, parts->epsilon.node};
    }
    if (reshape_ != nullptr) return CheckReshapes(*fused());
    if (fused()->rank == fold_.layout.rank && fused()->channel_axis == fold_.layout.axis) {
      return std::nullopt;
    }
    return Refusal{Reason::kNotPerChannel, fold_.layer.node};
  }

  // [rows, channels] must become rows of channels again, there and back.
  Obstacle CheckReshapes(const BatchNorm& batch_norm) {
    const PartialShape wide = shapes_.Of(reshape_->output());
    if (!wide || std::ssize(*wide) != batch_norm.rank) {
      return Refusal{Reason::kShapeUnknown, reshape_};
    }
    const auto after_channels = absl::MakeConstSpan(*wide).subspan(batch_norm.channel_axis + 1);
    if ((*wide)[batch_norm.channel_axis] != fold_.layout.channels ||
        ElementCount(after_channels) != 1) {
      return Refusal{Reason::kNotPerChannel, reshape_};
    }
    const Node& node = *batch_norm.node;
    const NodeList readers = ReadersOf(node.output());
    if (node.requested(0)) return Refusal{Reason::kValueRequested, &node};
    if (readers.empty()) return Refusal{Reason::kResultUnused, &node};
    if (readers.size() > 1) return Refusal{Reason::kValueShared, &node};
    const PartialShape narrow = shapes_.Of(readers.front()->output());
    if (readers.front()->op() != Op::kReshape || !narrow || narrow->size() != 2 ||
        narrow->back() != fold_.layout.channels) {
      return Refusal{Reason::kNoLayer, reshape_};
    }
    fold_.result = readers.front();
    fold_.bypassed.push_back(fold_.result);
    return std::nullopt;
  }

  Obstacle CheckEnds() {
    const Node& result = *fold_.result;
    if (HasFoldedCopy(context_.graph(), fold_.layer) ||
        (!result.requested(0) && ReadersOf(result.output()).empty())) {
      return Refusal{Reason::kResultUnused, &result};
    }
    if (fold_.layer.node->fed()) return Refusal{Reason::kValueFed, fold_.layer.node};
    for (const Node* node : fold_.bypassed) {
      if (node->fed()) return Refusal{Reason::kValueFed, node};
    }
    // Only one node can have the name that all those outputs go by.
    for (int port = 1; result.requested(0) && port < result.output_count(); ++port) {
      if (result.requested(port)) return Refusal{Reason::kStatisticsInUse, &result};
    }
    return std::nullopt;
  }

  Obstacle FindAverages() {
    const Node& node = *fold_.batch_norm;
    const UnfusedBatchNorm* parts = unfused();
    if (parts != nullptr ? parts->UsesStoredStatistics() : !fused()->is_training) {
      return std::nullopt;
    }
    const auto mean = MovingAverage::Of(parts != nullptr ? parts->mean : node.output(1));
    const auto variance = MovingAverage::Of(parts != nullptr ? parts->variance : node.output(2));
    if (!mean || !variance || !HoldsChannels(*mean->variable) ||
        !HoldsChannels(*variance->variable)) {
      return Refusal{Reason::kMovingAveragesNotFound, &node};
    }
    fold_.averages = {*mean, *variance};
    return std::nullopt;
  }

  // Whether `value` broadcasts along the layer's output with one element to a channel.
  Obstacle CheckPerChannel(Value value) {
    const PartialShape shape = shapes_.Of(value);
    if (!shape) return Refusal{Reason::kShapeUnknown, value.node};
    const auto axis = std::ssize(*shape) - (fold_.layout.rank - fold_.layout.axis);
    if (std::ssize(*shape) > fold_.layout.rank || ElementCount(*shape) != fold_.layout.channels ||
        (axis < 0 ? 1 : (*shape)[axis]) != fold_.layout.channels) {
      return Refusal{Reason::kNotPerChannel, fold_.layer.node};
    }
    return std::nullopt;
  }

  bool KeepsChannels(const Node& batch_to_space) {
    const auto block = context_.constants().IntsOf(batch_to_space.input(1));
    if (!block) return false;
    const size_t index = fold_.layout.axis - 1;
    if (index >= block->size()) return true;
    const auto crops = context_.constants().IntsOf(batch_to_space.input(2));
    return crops && crops->size() == 2 * block->size() && (*block)[index] == 1 &&
           (*crops)[2 * index] == 0 && (*crops)[(2 * index) + 1] == 0;
  }

  bool HoldsChannels(const Node& variable) const {
    const PartialShape shape = VariableShape(variable);
    return shape && ElementCount(*shape) == fold_.layout.channels &&
           VariableType(variable) == fold_.parameter_dtype;
  }

  TrainingFold fold_;
  PassContext& context_;
  Shapes& shapes_;
  // The bias and the rearrangements, from the last to the first.
  NodeList between_;
  // Before a fused op that follows a MatMul.
  const Node* reshape_ = nullptr;
};

}  // namespace

bool HasFoldedCopy(const Graph& graph, const Layer& layer) {
  const Node* copy = graph.Find(absl::StrCat(layer.node->name(), kFoldSuffix));
  return copy != nullptr && copy->op() == layer.node->op() &&
         copy->input(layer.data_slot) == layer.node->input(layer.data_slot);
}

std::optional<OrRefusal<TrainingFold>> PlanTrainingFold(const Node& node, bool is_training,
                                                        bool is_copy, const ControlFlow& flow,
                                                        PassContext& context) {
  Planner planner(node, context);
  if (HasTrait(node, kBatchNorm)) {
    const std::optional<BatchNorm> fused = BatchNorm::Of(node);
    if (!fused) return Refusal{Reason::kMalformed, &node};
    planner.Start(*fused);
  } else if (const auto unfused = UnfusedBatchNorm::EndingAt(node, context.shapes())) {
    planner.Start(*unfused);
  } else {
    return std::nullopt;
  }
  // A MetaGraph lists the members of each branch and loop for the sake of gradients, and a new
  // node would be missing from that list.
  if (const Node* opener = flow.OpenerOf(node)) {
    return Refusal{IsSwitch(opener->op()) ? Reason::kModeChosenAtRunTime : Reason::kNotAttempted,
                   opener};
  }
  return std::move(planner).Plan(is_training, is_copy);
}

}  // namespace graphfold
