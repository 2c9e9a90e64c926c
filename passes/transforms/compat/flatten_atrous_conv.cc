#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "passes/base/status_macros.h"
#include "passes/ir/wire.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {
namespace {

// BatchToSpaceND(conv(SpaceToBatchND(x))), as TensorFlow spells a dilated convolution.
struct Atrous {
  const Node* to_batch;
  const Node* conv;
  const Node* to_space;
};

struct Plan {
  ConstantValue filter;
  std::array<int64_t, 2> rates;
  Shape spread_shape;
  // Top, bottom, left and right: the paddings less the crops.
  std::array<int64_t, 4> padding;
};

std::optional<Atrous> Match(const Node& node) {
  if (node.op() != Op::kBatchToSpaceND) return std::nullopt;
  const Node* conv = node.input(0).node;
  if (conv->op() != Op::kConv2D && conv->op() != Op::kDepthwiseConv2dNative) return std::nullopt;
  const Node* to_batch = conv->input(0).node;
  if (to_batch->op() != Op::kSpaceToBatchND) return std::nullopt;
  return Atrous{to_batch, conv, &node};
}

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

// A plan, or why there is none.
std::variant<Plan, const char*> MakePlan(const Atrous& atrous, Constants& constants) {
  const Node& conv = *atrous.conv;
  if (conv.pinned() || conv.uses().size() > 1 || atrous.to_batch->opaque() ||
      atrous.to_space->opaque()) {
    return "a value inside it is shared, fed or requested";
  }
  const auto rates = Sizes(atrous.to_batch->input(1), 2, constants);
  const auto paddings = Sizes(atrous.to_batch->input(2), 4, constants);
  const auto crops = Sizes(atrous.to_space->input(2), 4, constants);
  const std::optional<ConstantValue> filter = constants.Find(conv.input(1));
  if (!rates || !paddings || !crops || !filter)
    return "its filter, rates or paddings are not constants";
  constexpr const char* kNotDilated = "it is not a plain dilated convolution";
  Plan plan{*filter, {(*rates)[0], (*rates)[1]}, filter->stored.shape()};
  if (!IsPlain(conv) || rates != Sizes(atrous.to_space->input(1), 2, constants) ||
      plan.spread_shape.size() != 4 || filter->stored.dense_bytes() == 0 ||
      filter->stored.dense_bytes() > kLargestMessage) {
    return kNotDilated;
  }
  for (int side = 0; side < 4; ++side) {
    plan.padding[side] = (*paddings)[side] - (*crops)[side];
    if (plan.padding[side] < 0 || plan.rates[side / 2] == 0) return kNotDilated;
  }
  for (int axis = 0; axis < 2; ++axis) {
    plan.spread_shape[axis] = (plan.spread_shape[axis] - 1) * plan.rates[axis] + 1;
  }
  const std::optional<int64_t> size = ElementCount(plan.spread_shape);
  if (!size || *size * SizeOf(filter->stored.dtype()) > kLargestMessage)
    return "its filter would not fit in a GraphDef";
  return plan;
}

// The filter with rate - 1 zeros between its taps.
absl::StatusOr<Tensor> SpreadFilter(const Plan& plan, const MemoryBudget& budget) {
  GF_ASSIGN_OR_RETURN(const Tensor filter, plan.filter.stored.Load(budget));
  const Shape& shape = filter.shape();
  const size_t tap_bytes = shape[2] * shape[3] * SizeOf(filter.dtype());
  GF_ASSIGN_OR_RETURN(Buffer spread,
                      budget.Allocate(plan.spread_shape[0] * plan.spread_shape[1] * tap_bytes));
  std::memset(spread.data(), 0, spread.size());
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < shape[1]; ++column) {
      const int64_t tap = row * plan.rates[0] * plan.spread_shape[1] + column * plan.rates[1];
      std::memcpy(spread.data() + tap * tap_bytes,
                  filter.bytes().data() + (row * shape[1] + column) * tap_bytes, tap_bytes);
    }
  }
  return Tensor::View(filter.dtype(), plan.spread_shape, std::move(spread).Freeze());
}

bool PadsAsSame(const Plan& plan) {
  const int64_t rows = plan.spread_shape[0] - 1;
  const int64_t columns = plan.spread_shape[1] - 1;
  return plan.padding == std::array{rows / 2, rows - rows / 2, columns / 2, columns - columns / 2};
}

void Flatten(const Atrous& atrous, const Plan& plan, const Tensor& filter, Rewriter& rewriter) {
  const Node& conv = *atrous.conv;
  const Node& result = *atrous.to_space;
  rewriter.Begin("flatten_atrous_conv", result);
  const auto add_constant = [&](absl::string_view suffix, const Tensor& value) {
    const Node& constant =
        rewriter.Add(absl::StrCat(conv.name(), suffix), Constant(value), conv.device());
    rewriter.AddControls(constant, plan.filter.anchors);
    return constant.output();
  };
  Value x = atrous.to_batch->input(0);
  const bool same = PadsAsSame(plan);
  if (!same && plan.padding != std::array<int64_t, 4>{}) {
    const auto [top, bottom, left, right] = plan.padding;
    const Tensor paddings =
        Tensor::OfInts(DType::kInt32, {4, 2}, {0, 0, top, bottom, left, right, 0, 0});
    Operation pad = Typed(Op::kPad, filter.dtype(), {x, add_constant("/paddings", paddings)});
    x = rewriter.Add(absl::StrCat(conv.name(), "/pad"), std::move(pad), conv.device()).output();
  }
  Attrs attrs(conv.attrs().begin(), conv.attrs().end());
  EraseAttrsIf(attrs, [](const Attr& attr) {
    return attr.name == "_output_shapes" || attr.name == "padding";
  });
  attrs.push_back({"padding", AttrValue::String(same ? "SAME" : "VALID")});
  rewriter.Redefine(result,
                    {conv.op(), {x, add_constant("/flat_filter", filter)}, std::move(attrs)});
  rewriter.SetDevice(result, conv.device());
  rewriter.AddControls(result, NodesOf(atrous.to_batch->controls()));
  rewriter.AddControls(result, NodesOf(conv.controls()));
  rewriter.EraseOrphans();
}

}  // namespace

// BatchToSpaceND(conv(SpaceToBatchND(x), w)) => conv(x, w spread out with zeros).
absl::Status FlattenAtrousConv(PassContext& context) {
  for (const Node* node : context.graph().Nodes()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    const std::optional<Atrous> atrous = node->erased() ? std::nullopt : Match(*node);
    if (!atrous) continue;
    const auto outcome = MakePlan(*atrous, context.constants());
    if (const Plan* plan = std::get_if<Plan>(&outcome)) {
      GF_ASSIGN_OR_RETURN(const Tensor filter, SpreadFilter(*plan, context.resources().budget));
      Flatten(*atrous, *plan, filter, context.rewriter());
    } else {
      context.Missed(*atrous->conv, Because(std::get<const char*>(outcome)));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
