#include "passes/transforms/convolutions/atrous.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "passes/analysis/patterns.h"
#include "passes/ir/wire.h"
#include "passes/transforms/convolutions/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

bool IsPlain(const Node& conv) {
  const auto is_one = [](int64_t size) { return size == 1; };
  return conv.StringAttr("padding") == "VALID" && conv.StringAttr("data_format") == "NHWC" &&
         std::ranges::all_of(conv.IntsAttr("strides"), is_one) &&
         std::ranges::all_of(conv.IntsAttr("dilations"), is_one);
}

// Exactly `count` sizes, each small enough to multiply by another.
std::optional<std::vector<int64_t>> Sizes(Value value, size_t count, Constants& constants) {
  auto sizes = constants.IntsOf(value);
  const auto fits = [](int64_t size) { return size >= 0 && size < (1 << 20); };
  return sizes && sizes->size() == count && std::ranges::all_of(*sizes, fits) ? sizes
                                                                              : std::nullopt;
}

OrRefusal<Atrous> Measure(const Node& to_batch, const Node& conv, const Node& to_space,
                          Constants& constants) {
  if (conv.pinned() || conv.uses().size() > 1 || to_batch.opaque() || to_space.opaque())
    return Because("a value inside it is shared, fed or requested");
  const auto rates = Sizes(to_batch.input(1), 2, constants);
  const auto paddings = Sizes(to_batch.input(2), 4, constants);
  const auto crops = Sizes(to_space.input(2), 4, constants);
  const std::optional<ConstantValue> filter = constants.Find(conv.input(1));
  if (!rates || !paddings || !crops || !filter)
    return Because("its filter, rates or paddings are not constants");
  const Refusal not_dilated = Because("it is not a plain dilated convolution");
  Atrous atrous{
      &to_batch, &conv, &to_space, *filter, {(*rates)[0], (*rates)[1]}, filter->stored.shape()};
  if (!IsPlain(conv) || rates != Sizes(to_space.input(1), 2, constants) ||
      atrous.spread_shape.size() != 4 || filter->stored.dense_bytes() == 0 ||
      filter->stored.dense_bytes() > kLargestMessage) {
    return not_dilated;
  }
  for (int side = 0; side < 4; ++side) {
    atrous.padding[side] = (*paddings)[side] - (*crops)[side];
    if (atrous.padding[side] < 0 || atrous.rates[side / 2] == 0) return not_dilated;
  }
  for (int axis = 0; axis < 2; ++axis)
    atrous.spread_shape[axis] = (atrous.spread_shape[axis] - 1) * atrous.rates[axis] + 1;
  return atrous;
}

bool PadsAsSame(const Atrous& atrous) {
  const int64_t rows = atrous.spread_shape[0] - 1;
  const int64_t columns = atrous.spread_shape[1] - 1;
  return atrous.padding ==
         std::array{rows / 2, rows - rows / 2, columns / 2, columns - columns / 2};
}

}  // namespace

std::optional<OrRefusal<Atrous>> Atrous::EndingAt(const Node& to_space, Constants& constants) {
  if (to_space.op() != Op::kBatchToSpaceND) return std::nullopt;
  const Node& conv = *to_space.input(0).node;
  if (!IsOneOf(conv, {Op::kConv2D, Op::kDepthwiseConv2dNative})) return std::nullopt;
  const Node& to_batch = *conv.input(0).node;
  if (to_batch.op() != Op::kSpaceToBatchND) return std::nullopt;
  return Measure(to_batch, conv, to_space, constants);
}

void Atrous::ReplaceWithConvolution(Value new_filter, std::array<int64_t, 2> dilations,
                                    Rewriter& rewriter) const {
  Value x = to_batch->input(0);
  const bool is_same = PadsAsSame(*this);
  if (!is_same && padding != std::array<int64_t, 4>{}) {
    const auto [top, bottom, left, right] = padding;
    const Tensor zeros =
        Tensor::OfInts(DType::kInt32, {4, 2}, {0, 0, top, bottom, left, right, 0, 0});
    const Value paddings = AddHelper(*conv, "/paddings", Constant(zeros), rewriter);
    rewriter.AddControls(*paddings.node, filter.anchors);
    x = AddHelper(*conv, "/pad", Typed(Op::kPad, filter.stored.dtype(), {x, paddings}), rewriter);
  }
  rewriter.Redefine(*to_space, {conv->op(), {x, new_filter}, AttrsWithoutShapes(*conv)});
  rewriter.SetAttr(*to_space, "padding", AttrValue::String(is_same ? "SAME" : "VALID"));
  if (dilations != std::array<int64_t, 2>{1, 1})
    rewriter.SetAttr(*to_space, "dilations", AttrValue::Ints({1, dilations[0], dilations[1], 1}));
  rewriter.SetDevice(*to_space, conv->device());
  rewriter.AddControls(*to_space, NodesOf(to_batch->controls()));
  rewriter.AddControls(*to_space, NodesOf(conv->controls()));
}

// BatchToSpaceND(Conv2D(SpaceToBatchND(x), w)) => Conv2D(x, w) with dilations. Without oneDNN, the
// depthwise kernel takes none.
bool SpellAtrousAsDilations(const Node& to_space, PassContext& context) {
  const std::optional<OrRefusal<Atrous>> found = Atrous::EndingAt(to_space, context.constants());
  if (!found || !found->ok() || (*found)->conv->op() != Op::kConv2D) return false;
  const Atrous& atrous = **found;
  NodeList anchors;
  for (const Node* node : {atrous.to_batch, atrous.to_space}) {
    for (const int slot : {1, 2})
      MergeAnchors(anchors, context.constants().Describe(node->input(slot))->anchors);
  }
  atrous.ReplaceWithConvolution(atrous.conv->input(1), atrous.rates, context.rewriter());
  context.rewriter().AddControls(to_space, anchors);
  return true;
}

}  // namespace graphfold
