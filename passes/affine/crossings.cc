#include "passes/affine/crossings.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "passes/analysis/batch_norm.h"
#include "passes/analysis/shape_rules.h"

namespace graphfold {
namespace {

// For each axis of an op's output, the axis of its input that it is, index for
// index; kMixed if there is none.
using AxisMap = std::vector<int>;
constexpr int kMixed = -1;

AxisMap SameAxes(size_t rank) {
  AxisMap axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::optional<AxisMap> Without(const std::vector<bool>& dropped, bool keep_dims) {
  AxisMap axes;
  for (int axis = 0; axis < std::ssize(dropped); ++axis) {
    if (!dropped[axis] || keep_dims) axes.push_back(dropped[axis] ? kMixed : axis);
  }
  return axes;
}

// Each of these may rely on the ranks of the op's input and output being known,
// which means that the op's shape rule found its axes to be valid.
std::optional<AxisMap> Squeezed(const Operands& in) { return Without(*SqueezedAxes(in), false); }

std::optional<AxisMap> Reduced(const Operands& in) {
  return Without(*ReducedAxes(in), in.node.BoolAttr("keep_dims") == true);
}

std::optional<AxisMap> Expanded(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  axes.insert(axes.begin() + *in.Axis(1, std::ssize(axes) + 1), kMixed);
  return axes;
}

std::optional<AxisMap> Transposed(const Operands& in) {
  const AxisMap axes(in.ints(1)->begin(), in.ints(1)->end());
  return std::ranges::is_permutation(axes, SameAxes(in.shape(0)->size())) ? std::optional(axes)
                                                                          : std::nullopt;
}

std::optional<AxisMap> Stacked(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  const int64_t axis = in.node.IntAttr("axis").value_or(0);
  axes.insert(axes.begin() + *AxisIndex(axis, std::ssize(axes) + 1), kMixed);
  return axes;
}

std::optional<AxisMap> Sliced(const Operands& in) {
  if (in.node.IntAttr("new_axis_mask").value_or(0) != 0) return std::nullopt;
  const SlicePlan plan = *SlicePlan::Of(in);
  const Shape& input = *in.shape(0);
  AxisMap axes = SameAxes(input.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (plan.counts[axis] != input[axis] || plan.steps[axis] != 1) axes[axis] = kMixed;
  }
  return axes;
}

std::optional<AxisMap> Tiled(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  if (!in.sizes(1) || in.sizes(1)->size() != axes.size()) return std::nullopt;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if ((*in.sizes(1))[axis] != 1) axes[axis] = kMixed;
  }
  return axes;
}

std::optional<AxisMap> Pooled(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  for (const absl::string_view attr : {"ksize", "strides"}) {
    const absl::Span<const int64_t> sizes = in.node.IntsAttr(attr);
    if (sizes.size() != axes.size()) return std::nullopt;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (sizes[axis] != 1) axes[axis] = kMixed;
    }
  }
  return in.node.StringAttr("padding") == "EXPLICIT" ? std::nullopt : std::optional(axes);
}

std::optional<AxisMap> Padded(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  if (!in.ints(1) || in.ints(1)->size() != 2 * axes.size()) return std::nullopt;
  for (size_t i = 0; i < in.ints(1)->size(); ++i) {
    if ((*in.ints(1))[i] != 0) axes[i / 2] = kMixed;
  }
  return axes;
}

std::optional<AxisMap> Resized(const Operands&) { return AxisMap{0, kMixed, kMixed, 3}; }

// Channels that come first are an axis with a block of 1 and no crops.
std::optional<AxisMap> Blocked(const Operands& in) {
  AxisMap axes = SameAxes(in.shape(0)->size());
  axes[0] = kMixed;
  const Ints& blocks = *in.ints(1);
  const bool edges_known = in.ints(2) && in.ints(2)->size() == 2 * blocks.size();
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i] != 1 || !edges_known || (*in.ints(2))[2 * i] != 0 ||
        (*in.ints(2))[2 * i + 1] != 0) {
      axes[1 + i] = kMixed;
    }
  }
  return axes;
}

enum class Form { kElementwise, kAxisMap, kReshape, kStack, kConcat, kSum };

// What an op commutes with, besides a positive scale.
enum Commutes { kPositiveScale = 0, kNegativeScale = 1, kShift = 2, kAnything = 3 };

struct Row {
  Op op;
  Commutes commutes;
  Form form;
  std::optional<AxisMap> (*axes)(const Operands&) = nullptr;
};

constexpr Row kCrossings[] = {
    {Op::kStopGradient, kAnything, Form::kElementwise},
    {Op::kSnapshot, kAnything, Form::kElementwise},
    {Op::kEnsureShape, kAnything, Form::kElementwise},
    {Op::kCheckNumerics, kAnything, Form::kElementwise},
    {Op::kRelu, kPositiveScale, Form::kElementwise},
    {Op::kLeakyRelu, kPositiveScale, Form::kElementwise},
    {Op::kReshape, kAnything, Form::kReshape},
    {Op::kSqueeze, kAnything, Form::kAxisMap, Squeezed},
    {Op::kExpandDims, kAnything, Form::kAxisMap, Expanded},
    {Op::kTranspose, kAnything, Form::kAxisMap, Transposed},
    {Op::kSlice, kAnything, Form::kAxisMap, Sliced},
    {Op::kStridedSlice, kAnything, Form::kAxisMap, Sliced},
    {Op::kTile, kAnything, Form::kAxisMap, Tiled},
    {Op::kBatchToSpaceND, kAnything, Form::kAxisMap, Blocked},
    {Op::kSpaceToBatchND, kNegativeScale, Form::kAxisMap, Blocked},
    {Op::kPad, kNegativeScale, Form::kAxisMap, Padded},
    {Op::kMirrorPad, kAnything, Form::kAxisMap, Padded},
    {Op::kMean, kAnything, Form::kAxisMap, Reduced},
    {Op::kMax, kShift, Form::kAxisMap, Reduced},
    {Op::kAvgPool, kAnything, Form::kAxisMap, Pooled},
    {Op::kAvgPool3D, kAnything, Form::kAxisMap, Pooled},
    {Op::kMaxPool, kShift, Form::kAxisMap, Pooled},
    {Op::kMaxPool3D, kShift, Form::kAxisMap, Pooled},
    {Op::kResizeNearestNeighbor, kAnything, Form::kAxisMap, Resized},
    {Op::kResizeBilinear, kAnything, Form::kAxisMap, Resized},
    {Op::kPack, kAnything, Form::kStack, Stacked},
    {Op::kConcat, kAnything, Form::kConcat},
    {Op::kConcatV2, kAnything, Form::kConcat},
    {Op::kAdd, kAnything, Form::kSum},
    {Op::kAddV2, kAnything, Form::kSum},
    {Op::kAddN, kAnything, Form::kSum},
};

const Row* RowOf(Op op) {
  const Row* row = std::ranges::find(kCrossings, op, &Row::op);
  return row == std::end(kCrossings) ? nullptr : row;
}

bool Allows(const Row& row, const Affine& affine) {
  const auto negative = [](double factor) { return factor < 0; };
  return ((row.commutes & kShift) != 0 || !affine.shifts()) &&
         ((row.commutes & kNegativeScale) != 0 || std::ranges::none_of(affine.scale, negative));
}

// A reshape keeps the order of elements, in which `affine` changes every `run`
// elements and repeats every `run * size`. One axis of `to` must span that period.
OrRefusal<Affine> Reshaped(const Node& node, const Affine& affine, const Shape& from,
                           const Shape& to) {
  const std::optional<int64_t> run = ElementCount(absl::MakeSpan(from).last(-affine.axis - 1));
  if (!run || *run == 0) return Refusal{Reason::kShapeUnknown, &node};
  const int64_t period = MultiplySizes(*run, affine.size());
  int64_t inner = 1;
  for (int axis = -1; axis >= -std::ssize(to); --axis) {
    const int64_t size = to.end()[axis];
    const int64_t span = MultiplySizes(inner, size);
    if (span <= 0 || period <= 0) return Refusal{Reason::kShapeUnknown, &node};
    if (*run % inner == 0 && span % period == 0 && size <= kMostChannels) {
      Affine moved{{}, {}, axis, -axis};
      for (int64_t i = 0; i < size; ++i) {
        moved.scale.push_back(affine.scale[i * inner / *run % affine.size()]);
        moved.shift.push_back(affine.shift[i * inner / *run % affine.size()]);
      }
      return moved;
    }
    if (span > *run) break;
    inner = span;
  }
  return Refusal{Reason::kNotPerChannel, &node};
}

// Carries `affine` between the output of an op and its first input.
OrRefusal<Affine> Carry(const Node& node, const Row& row, Affine affine, bool forward,
                        PassContext& context) {
  if (row.form == Form::kElementwise || (affine.uniform() && affine.rank == 0)) return affine;
  const Operands in = context.shapes().OperandsOf(node);
  const PartialShape output = context.shapes().Of(node.output());
  const PartialShape& from = forward ? in.shape(0) : output;
  const PartialShape& to = forward ? output : in.shape(0);
  // Whatever else a Squeeze takes away, a last axis above 1 stays the last.
  if (node.op() == Op::kSqueeze && affine.rank == 1 && !affine.uniform() &&
      !BroadcastRisk(affine, in.shape(0))) {
    return affine;
  }
  if (!from || !to) return Refusal{Reason::kShapeUnknown, &node};
  if (affine.rank > std::ssize(*from)) return Refusal{Reason::kNotPerChannel, &node};
  affine.rank = 0;
  if (affine.uniform()) return affine;
  if (row.form == Form::kReshape) {
    const std::optional<Reason> risk = forward ? std::nullopt : BroadcastRisk(affine, from);
    return risk ? Refusal{*risk, &node} : Reshaped(node, affine, *from, *to);
  }
  const std::optional<AxisMap> axes = row.axes(in);
  if (!axes || axes->size() != output->size()) return Refusal{Reason::kShapeUnknown, &node};
  const int index = static_cast<int>(from->size()) + affine.axis;
  const auto target = forward ? std::ranges::find(*axes, index) - axes->begin() : (*axes)[index];
  if (target == kMixed || target >= std::ssize(*to)) return Refusal{Reason::kNotPerChannel, &node};
  affine.axis = static_cast<int>(target - std::ssize(*to));
  affine.rank = -affine.axis;
  return affine;
}

OrRefusal<std::vector<InputChange>> SplitOverConcat(const Node& node, const Affine& affine,
                                                    PassContext& context) {
  const ConcatSlots slots(node);
  const std::optional<int> rank = context.shapes().RankOf(node.output());
  const std::optional<Ints> axis = context.constants().IntsOf(node.input(slots.axis));
  if (!rank || !axis) return Refusal{Reason::kShapeUnknown, &node};
  const bool along = !affine.uniform() && AxisIndex(axis->front(), *rank) == *rank + affine.axis;
  std::vector<InputChange> changes;
  int64_t taken = 0;
  for (int slot = slots.first; slot < slots.first + slots.count; ++slot) {
    if (!along) {
      changes.push_back({slot, affine});
      continue;
    }
    const PartialShape shape = context.shapes().Of(node.input(slot));
    const int64_t width =
        shape && std::ssize(*shape) == *rank ? shape->end()[affine.axis] : kUnknownSize;
    if (width < 1) return Refusal{Reason::kShapeUnknown, node.input(slot).node};
    if (width > affine.size() - taken) return Refusal{Reason::kNotPerChannel, &node};
    const auto part = [&](const std::vector<double>& terms) {
      return std::vector<double>(terms.begin() + taken, terms.begin() + taken + width);
    };
    changes.push_back({slot, {part(affine.scale), part(affine.shift), affine.axis, affine.rank}});
    taken += width;
  }
  if (along && taken != affine.size()) return Refusal{Reason::kNotPerChannel, &node};
  return changes;
}

// scale * (a + b) + shift = (scale * a + shift) + scale * b
OrRefusal<std::vector<InputChange>> SplitOverSum(const Node& node, const Affine& affine) {
  // A bias after a sum would only move.
  if (!affine.scales()) return Refusal{Reason::kNoLayer, &node};
  Affine scale_only = affine;
  std::ranges::fill(scale_only.shift, 0);
  std::vector<InputChange> changes = {{0, affine}};
  for (int slot = 1; slot < node.input_count(); ++slot) changes.push_back({slot, scale_only});
  return changes;
}

}  // namespace

// ResizeBilinear gives floats, whatever it takes.
bool IsCrossing(const Node& node) {
  return RowOf(node.op()) != nullptr && node.input_count() > 0 &&
         node.TypeAttr("T") == node.output_type();
}

std::optional<Reason> BroadcastRisk(const Affine& affine, const PartialShape& shape) {
  if (affine.uniform() && affine.rank == 0) return std::nullopt;
  if (!shape) return Reason::kShapeUnknown;
  if (affine.rank > std::ssize(*shape)) return Reason::kNotPerChannel;
  const int64_t size = affine.uniform() ? 1 : shape->end()[affine.axis];
  if (size == affine.size()) return std::nullopt;
  return size < 0 ? Reason::kShapeUnknown : Reason::kNotPerChannel;
}

OrRefusal<std::vector<InputChange>> CrossBackward(const Node& node, const Affine& affine,
                                                  PassContext& context) {
  const Row& row = *RowOf(node.op());
  if (!Allows(row, affine)) return Refusal{Reason::kDoesNotCommute, &node};
  if (row.form == Form::kConcat) return SplitOverConcat(node, affine, context);
  if (row.form == Form::kSum) return SplitOverSum(node, affine);
  OrRefusal<Affine> carried = Carry(node, row, affine, false, context);
  if (!carried.ok()) return carried.refusal();
  std::vector<InputChange> changes;
  for (int slot = 0; slot < (row.form == Form::kStack ? node.input_count() : 1); ++slot) {
    changes.push_back({slot, *carried});
  }
  return changes;
}

OrRefusal<Affine> CrossForward(const Node& node, int slot, const Affine& affine,
                               PassContext& context) {
  const Row& row = *RowOf(node.op());
  const bool joins =
      row.form == Form::kStack || row.form == Form::kConcat || row.form == Form::kSum;
  if (slot != 0 || joins) return Refusal{Reason::kNoLayer, &node};
  if (!Allows(row, affine)) {
    return Refusal{row.commutes == kNegativeScale ? Reason::kZeroPadding : Reason::kDoesNotCommute,
                   &node};
  }
  return Carry(node, row, affine, true, context);
}

}  // namespace graphfold
