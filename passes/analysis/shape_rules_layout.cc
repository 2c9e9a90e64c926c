#include <algorithm>
#include <bit>
#include <utility>

#include "passes/analysis/shape_rules.h"

namespace graphfold {
namespace {

using Outputs = std::vector<ShapeFacts>;

// The output holds the elements of input 0, in the same order.
template <PartialShape (*kShapeOf)(const Operands&)>
Outputs Rearranged(const Operands& in) {
  PartialShape shape = kShapeOf(in);
  const bool holds_sizes = shape && shape->size() <= 1;
  return {{std::move(shape), holds_sizes ? in.sizes(0) : std::nullopt}};
}

// The shape that the input in `slot` spells out.
PartialShape Spelled(const Operands& in, int slot) {
  if (in.sizes(slot)) return in.sizes(slot);
  const int64_t rank = in.Ranked(slot, 1)[0];
  return rank < 0 || rank > kLongestInts ? PartialShape() : Shape(rank, kUnknownSize);
}

template <int kSlot>
PartialShape SpelledBy(const Operands& in) {
  return Spelled(in, kSlot);
}

PartialShape Reshape(const Operands& in) {
  PartialShape shape = Spelled(in, 1);
  if (!shape || !in.shape(0)) return shape;
  // A size that may be -1 stands for what the others leave of the input's elements.
  Shape input = *in.shape(0);
  int64_t* open = nullptr;
  int64_t divisor = 1;
  for (int64_t& size : *shape) {
    const auto twin = size <= kFirstSymbol ? std::ranges::find(input, size) : input.end();
    if (twin != input.end()) {
      input.erase(twin);
    } else if (size >= 0) {
      divisor = MultiplySizes(divisor, size);
    } else if (std::exchange(open, &size) != nullptr) {
      return shape;
    }
  }
  if (open == nullptr || *open != kUnknownSize || divisor <= 0) return shape;
  int64_t known = 1;
  int64_t symbolic = 1;
  for (const int64_t size : input) {
    int64_t& product = size >= 0 ? known : symbolic;
    product = MultiplySizes(product, size);
  }
  if (known >= 0 && known % divisor == 0) *open = MultiplySizes(known / divisor, symbolic);
  return shape;
}

PartialShape Squeeze(const Operands& in) {
  const std::optional<std::vector<bool>> dropped = SqueezedAxes(in);
  if (!dropped) return std::nullopt;
  Shape shape;
  for (size_t i = 0; i < dropped->size(); ++i) {
    if (!(*dropped)[i]) shape.push_back((*in.shape(0))[i]);
  }
  return shape;
}

PartialShape WithAxis(PartialShape shape, std::optional<int> axis, int64_t size) {
  if (!axis) return std::nullopt;
  shape->insert(shape->begin() + *axis, size);
  return shape;
}

PartialShape ExpandDims(const Operands& in) {
  if (!in.shape(0)) return std::nullopt;
  return WithAxis(in.shape(0), in.Axis(1, std::ssize(*in.shape(0)) + 1), 1);
}

PartialShape Transpose(const Operands& in) {
  if (!in.ints(1)) return std::nullopt;
  const Shape input = in.Ranked(0, in.ints(1)->size());
  Shape shape;
  for (const int64_t axis : *in.ints(1)) {
    const std::optional<int> index = AxisIndex(axis, std::ssize(input));
    if (!index) return std::nullopt;
    shape.push_back(input[*index]);
  }
  return shape;
}

// The most that is known of inputs that must agree in shape.
PartialShape Agreed(const Operands& in, int first, int count) {
  PartialShape shape;
  for (int slot = first; slot < first + count; ++slot) {
    if (!shape) shape = in.shape(slot);
    if (!shape) continue;
    const Shape other = in.Ranked(slot, shape->size());
    for (size_t i = 0; i < other.size(); ++i) {
      if (other[i] >= 0 || (*shape)[i] == kUnknownSize) (*shape)[i] = other[i];
    }
  }
  return shape;
}

// The elements of a vector that is made of the scalars or vectors in some slots.
std::optional<Shape> JoinedSizes(const Operands& in, int first, int count, const Shape& shape) {
  if (shape.size() != 1 || shape[0] < 0 || shape[0] > kLongestInts ||
      !IsInteger(in.node.output_type())) {
    return std::nullopt;
  }
  Shape sizes;
  for (int slot = first; slot < first + count; ++slot) {
    const int64_t length = in.node.op() == Op::kPack ? 1 : in.Ranked(slot, 1)[0];
    const Shape part = in.sizes(slot).value_or(Shape(length, kUnknownSize));
    sizes.insert(sizes.end(), part.begin(), part.end());
  }
  return sizes;
}

Outputs Concat(const Operands& in) {
  const ConcatSlots slots(in.node);
  PartialShape shape = Agreed(in, slots.first, slots.count);
  const std::optional<int> axis = shape ? in.Axis(slots.axis, std::ssize(*shape)) : std::nullopt;
  if (!axis) return {};
  int64_t& size = (*shape)[*axis] = 0;
  for (int slot = slots.first; slot < slots.first + slots.count; ++slot) {
    size = AddSizes(size, in.Ranked(slot, shape->size())[*axis]);
  }
  return {{shape, JoinedSizes(in, slots.first, slots.count, *shape)}};
}

Outputs Pack(const Operands& in) {
  const int count = in.node.input_count();
  PartialShape shape = Agreed(in, 0, count);
  if (!shape) return {};
  shape = WithAxis(shape, AxisIndex(in.node.IntAttr("axis").value_or(0), std::ssize(*shape) + 1),
                   count);
  return {{shape, shape ? JoinedSizes(in, 0, count, *shape) : std::nullopt}};
}

// Zero if there are so many that they cannot be a model's.
int OutputCount(const Operands& in) {
  const int count = in.node.output_count().value_or(0);
  return count <= 16 * kLongestInts ? count : 0;
}

Outputs Unpack(const Operands& in) {
  if (!in.shape(0)) return {};
  Shape shape = *in.shape(0);
  const auto axis = AxisIndex(in.node.IntAttr("axis").value_or(0), std::ssize(shape));
  if (!axis) return {};
  shape.erase(shape.begin() + *axis);
  Outputs outputs(OutputCount(in), {shape});
  if (in.sizes(0) && in.sizes(0)->size() == outputs.size()) {
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].sizes = Shape{(*in.sizes(0))[i]};
  }
  return outputs;
}

Outputs Split(const Operands& in) {
  const auto axis = in.shape(1) ? in.Axis(0, std::ssize(*in.shape(1))) : std::nullopt;
  if (!axis) return {};
  Shape shape = *in.shape(1);
  shape[*axis] = DivideSize(shape[*axis], OutputCount(in));
  return Outputs(OutputCount(in), {shape});
}

Outputs SplitV(const Operands& in) {
  const auto axis = in.shape(0) ? in.Axis(2, std::ssize(*in.shape(0))) : std::nullopt;
  if (!axis || !in.ints(1) || std::ssize(*in.ints(1)) != OutputCount(in)) return {};
  const int64_t whole = (*in.shape(0))[*axis];
  int64_t named = 0;
  for (const int64_t size : *in.ints(1)) named = AddSizes(named, std::max<int64_t>(size, 0));
  Outputs outputs;
  for (const int64_t size : *in.ints(1)) {
    const int64_t rest = named >= 0 && whole >= named ? whole - named : kUnknownSize;
    (*outputs.emplace_back(ShapeFacts{in.shape(0)}).shape)[*axis] = size >= 0 ? size : rest;
  }
  return outputs;
}

Outputs Slice(const Operands& in) {
  const std::optional<SlicePlan> plan = SlicePlan::Of(in);
  if (!plan) return {};
  ShapeFacts result{plan->shape};
  if (in.sizes(0) && plan->counts.size() == 1 && plan->shape.size() <= 1 &&
      std::ssize(*in.sizes(0)) == (*in.shape(0))[0]) {
    result.sizes.emplace();
    for (int64_t i = 0; i < plan->counts[0]; ++i) {
      result.sizes->push_back((*in.sizes(0))[plan->starts[0] + i * plan->steps[0]]);
    }
  }
  return {result};
}

Outputs Gather(const Operands& in) {
  if (!in.shape(0) || !in.shape(1) || in.node.IntAttr("batch_dims").value_or(0) != 0) return {};
  Shape shape = *in.shape(0);
  const auto axis =
      in.node.op() == Op::kGather ? AxisIndex(0, std::ssize(shape)) : in.Axis(2, std::ssize(shape));
  if (!axis) return {};
  shape.insert(shape.erase(shape.begin() + *axis), in.shape(1)->begin(), in.shape(1)->end());
  if (!in.sizes(0) || !in.ints(1) || shape.size() > 1) return {{shape}};
  Shape sizes;
  for (const int64_t index : *in.ints(1)) {
    if (index < 0 || index >= std::ssize(*in.sizes(0))) return {};
    sizes.push_back((*in.sizes(0))[index]);
  }
  return {{shape, sizes}};
}

PartialShape Pad(const Operands& in) {
  if (!in.ints(1)) return in.shape(0) ? Shape(in.shape(0)->size(), kUnknownSize) : PartialShape();
  Shape shape = in.Ranked(0, in.ints(1)->size() / 2);
  for (size_t i = 0; i < shape.size() * 2; ++i) {
    shape[i / 2] = AddSizes(shape[i / 2], std::max((*in.ints(1))[i], kUnknownSize));
  }
  return shape;
}

PartialShape Tile(const Operands& in) {
  PartialShape shape = Spelled(in, 1);
  if (!shape) return std::nullopt;
  const Shape input = in.Ranked(0, shape->size());
  for (size_t i = 0; i < input.size(); ++i) (*shape)[i] = MultiplySizes((*shape)[i], input[i]);
  return shape;
}

std::optional<SlicePlan> PlanSlice(const Shape& input, const Ints& begin, const Ints& size) {
  if (begin.size() != input.size()) return std::nullopt;
  SlicePlan plan{Shape(begin.begin(), begin.end()), Shape(input.size(), 1)};
  for (size_t i = 0; i < input.size(); ++i) {
    if (begin[i] < 0 || size[i] < -1) return std::nullopt;
    if (input[i] >= 0 && std::max<int64_t>(size[i], 0) > input[i] - begin[i]) return std::nullopt;
    const int64_t rest = input[i] >= 0 || begin[i] == 0 ? input[i] - begin[i] : kUnknownSize;
    plan.counts.push_back(size[i] >= 0 ? size[i] : rest);
  }
  plan.shape = plan.counts;
  return plan;
}

void Take(int64_t start, int64_t step, int64_t count, SlicePlan& plan) {
  plan.starts.push_back(start);
  plan.steps.push_back(count == 0 || count == 1 ? 1 : step);  // A huge step is never taken.
  plan.counts.push_back(count);
}

// Python's begin:end:step, where an absent bound is open.
void TakeRange(int64_t size, std::optional<int64_t> begin, std::optional<int64_t> end, int64_t step,
               SlicePlan& plan) {
  if (size < 0) {
    Take(0, step, !begin && !end && (step == 1 || step == -1) ? size : kUnknownSize, plan);
  } else {
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = size + low;
    const auto bound = [&](int64_t at) { return std::clamp(at < 0 ? at + size : at, low, high); };
    const int64_t first = begin ? bound(*begin) : step > 0 ? low : high;
    const int64_t last = end ? bound(*end) : step > 0 ? high : low;
    const int64_t span = std::max<int64_t>(step > 0 ? last - first : first - last, 0);
    Take(first, step, span == 0 ? 0 : 1 + std::abs((span - 1) / step), plan);
  }
  plan.shape.push_back(plan.counts.back());
}

std::optional<SlicePlan> PlanStridedSlice(const Operands& in) {
  const Shape& input = *in.shape(0);
  const Ints& begin = *in.ints(1);
  if (!in.ints(3) || in.ints(3)->size() != begin.size() || begin.size() > 31) return std::nullopt;
  const auto mask = [&](absl::string_view name) -> uint64_t {
    return in.node.IntAttr(name).value_or(0) & ((1U << begin.size()) - 1);
  };
  const uint64_t ellipsis = mask("ellipsis_mask");
  const uint64_t new_axes = mask("new_axis_mask") & ~ellipsis;
  const int64_t skipped =
      std::ssize(input) - std::ssize(begin) + std::popcount(ellipsis | new_axes);
  if (std::popcount(ellipsis) > 1 || skipped < 0) return std::nullopt;
  SlicePlan plan;
  const auto take_skipped = [&] {
    for (int64_t i = 0; i < skipped; ++i) TakeRange(input[plan.starts.size()], {}, {}, 1, plan);
  };
  for (size_t i = 0; i < begin.size(); ++i) {
    const uint64_t bit = uint64_t{1} << i;
    const int64_t step = (*in.ints(3))[i];
    if ((ellipsis & bit) != 0) {
      take_skipped();
    } else if ((new_axes & bit) != 0) {
      plan.shape.push_back(1);
    } else if (const int64_t size = input[plan.starts.size()];
               (mask("shrink_axis_mask") & bit) != 0) {
      const std::optional<int> index =
          size < 0 ? 0 : AxisIndex(begin[i], std::min<int64_t>(size, INT32_MAX));
      if (!index || step <= 0 || size > INT32_MAX) return std::nullopt;
      Take(*index, 1, 1, plan);
    } else {
      if (step == 0) return std::nullopt;
      const auto unless = [&](absl::string_view open, int64_t bound) {
        return (mask(open) & bit) != 0 ? std::nullopt : std::optional(bound);
      };
      TakeRange(size, unless("begin_mask", begin[i]), unless("end_mask", (*in.ints(2))[i]), step,
                plan);
    }
  }
  if (ellipsis == 0) take_skipped();
  return plan;
}

}  // namespace

std::optional<SlicePlan> SlicePlan::Of(const Operands& in) {
  if (!in.shape(0) || !in.ints(1) || !in.ints(2) || in.ints(1)->size() != in.ints(2)->size()) {
    return std::nullopt;
  }
  return in.node.op() == Op::kSlice ? PlanSlice(*in.shape(0), *in.ints(1), *in.ints(2))
                                    : PlanStridedSlice(in);
}

ShapeRule LayoutShapeRuleOf(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case kReshape: return Rearranged<Reshape>;
    case kSqueeze: return Rearranged<Squeeze>;
    case kExpandDims: return Rearranged<ExpandDims>;
    case kTranspose: return OneShape<Transpose>;
    case kConcat: case kConcatV2: return Concat;
    case kPack: return Pack;
    case kUnpack: return Unpack;
    case kSplit: return Split;
    case kSplitV: return SplitV;
    case kSlice: case kStridedSlice: return Slice;
    case kGather: case kGatherV2: return Gather;
    case kPad: case kPadV2: case kMirrorPad: return OneShape<Pad>;
    case kTile: return OneShape<Tile>;
    case kBroadcastTo: return OneShape<SpelledBy<1>>;
    case kFill: case kRandomUniform: case kRandomStandardNormal: case kTruncatedNormal:
    case kStatelessRandomUniformV2: case kStatelessRandomNormalV2:
      return OneShape<SpelledBy<0>>;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace graphfold
