// Converters spell a grouped convolution for a TensorFlow that had none:
//
//   Concat(Conv2D(Split(x):0, w0), Conv2D(Split(x):1, w1), ...) => Conv2D(x, Concat(w0, w1, ...))
//
// With one channel to a group, that is a depthwise convolution.

#include <algorithm>
#include <optional>
#include <vector>

#include "passes/transforms/convolutions/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

struct Group {
  static std::optional<Group> GivenBy(Value part, Constants& constants) {
    const Node* bias_add = NodeOf(part, kBiasAdd);
    const Node* conv = NodeOf(bias_add == nullptr ? part : bias_add->input(0), kConv2D);
    if (conv == nullptr || !HasOneReader(*conv) || !HasOneReader(*part.node)) return std::nullopt;
    if (HasChannelsFirst(*conv) || HasChannelsFirst(*part.node)) return std::nullopt;
    const std::optional<ConstantFacts> filter = constants.Describe(conv->input(1));
    if (!filter || filter->shape.size() != 4) return std::nullopt;
    if (bias_add != nullptr && !constants.IsConstant(bias_add->input(1))) return std::nullopt;
    return Group{conv, bias_add, filter->shape};
  }

  bool IsLike(const Group& other) const {
    const auto agree = [&](absl::string_view list) {
      return conv->IntsAttr(list) == other.conv->IntsAttr(list);
    };
    return filter == other.filter && (bias_add == nullptr) == (other.bias_add == nullptr) &&
           conv->StringAttr("padding") == other.conv->StringAttr("padding") && agree("strides") &&
           agree("dilations") && agree("explicit_paddings") &&
           conv->device() == other.conv->device();
  }

  // Without oneDNN, the depthwise kernel takes no dilations, and only one stride.
  bool SuitsDepthwise() const {
    const absl::Span<const int64_t> strides = conv->IntsAttr("strides");
    return filter[2] == 1 && strides.size() == 4 && strides[1] == strides[2] &&
           conv->IntsAttr("dilations") == Ints(4, 1);
  }

  const Node* conv;
  const Node* bias_add;
  Shape filter;
};

bool IsLastAxis(const Node& node, Constants& constants) {
  const std::optional<Ints> axis =
      constants.IntsOf(node.input(RecordOf(node.op()).axes.SlotIn(node)));
  return axis == Ints{3} || axis == Ints{-1};
}

// Nothing unless the groups are alike, and read all outputs of one even split in their order.
std::optional<std::vector<Group>> GroupsOf(const Node& concat, PassContext& context) {
  const ConcatSlots slots(concat);
  std::vector<Group> groups;
  for (int i = 0; i < slots.count; ++i) {
    const std::optional<Group> group =
        Group::GivenBy(concat.input(slots.first + i), context.constants());
    if (!group) return std::nullopt;
    groups.push_back(*group);
    const Value channels = group->conv->input(0);
    if (channels != groups[0].conv->input(0).node->output(i) || !group->IsLike(groups[0]))
      return std::nullopt;
    const PartialShape shape = context.shapes().Of(channels);
    const bool is_even = channels.node->op() == kSplit ||
                         (shape && shape->size() == 4 && shape->back() == group->filter[2]);
    if (!is_even) return std::nullopt;
  }
  if (groups.size() < 2) return std::nullopt;
  const Node& split = *groups[0].conv->input(0).node;
  const bool splits_channels = RecordOf(split.op()).crossing.form == Crossing::kSplit &&
                               !split.opaque() && split.output_count() == slots.count &&
                               IsLastAxis(split, context.constants());
  return splits_channels ? std::optional(groups) : std::nullopt;
}

}  // namespace

bool JoinSplitConvolutions(const Node& concat, PassContext& context) {
  const DType dtype = concat.output_type();
  if (concat.opaque() || dtype != DType::kFloat || !IsLastAxis(concat, context.constants()))
    return false;
  const std::optional<std::vector<Group>> groups = GroupsOf(concat, context);
  if (!groups) return false;
  const Group& first = groups->front();
  const Node& split = *first.conv->input(0).node;
  // Each convolution may have groups of its own, which the depthwise op cannot.
  const PartialShape part = context.shapes().Of(split.output());
  const bool is_depthwise =
      first.SuitsDepthwise() && part && part->size() == 4 && part->back() == 1;

  // The new weights are expressions, which fold_constants then stores.
  Rewriter& rewriter = context.rewriter();
  const Value sibling = first.conv->input(1);
  const auto join = [&](absl::string_view suffix, const Node* Group::*reader) {
    std::vector<Value> inputs;
    for (const Group& group : *groups) inputs.push_back((group.*reader)->input(1));
    inputs.push_back(AddConstantBeside(concat, sibling, "/axis",
                                       Tensor::OfInts(DType::kInt32, {}, {-1}), context));
    Operation joined = Typed(kConcatV2, dtype, std::move(inputs));
    joined.attrs.push_back({"N", AttrValue::Int(std::ssize(*groups))});
    return AddHelper(concat, suffix, std::move(joined), rewriter);
  };
  Operation layer = {kConv2D,
                     {split.input(split.op() == kSplit ? 1 : 0), join("/filter", &Group::conv)},
                     AttrsWithoutShapes(*first.conv)};
  if (is_depthwise) {
    Shape shape = first.filter;
    shape[2] = std::ssize(*groups);
    const Value sizes = AddConstantBeside(concat, sibling, "/sizes", IntVector(shape), context);
    layer.op = kDepthwiseConv2dNative;
    layer.inputs[1] = AddHelper(concat, "/depthwise_filter",
                                Typed(kReshape, dtype, {layer.inputs[1], sizes}), rewriter);
    EraseAttr(layer.attrs, "use_cudnn_on_gpu");
  }
  if (first.bias_add != nullptr) {
    const Value unbiased = AddHelper(concat, "/unbiased", std::move(layer), rewriter);
    layer = Typed(kBiasAdd, dtype, {unbiased, join("/bias", &Group::bias_add)});
  }
  NodeList absorbed = {&split};
  for (const Group& group : *groups) {
    absorbed.push_back(group.conv);
    if (group.bias_add != nullptr) absorbed.push_back(group.bias_add);
  }
  Replace(concat, std::move(layer), absorbed, context);
  return true;
}

}  // namespace graphfold
