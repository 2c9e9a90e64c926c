#include "passes/transforms/affine/crossings.h"

#include <algorithm>
#include <utility>

#include "passes/analysis/batch_norm.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

bool Allows(const Crossing& crossing, const Affine& affine) {
  const auto negative = [](double factor) { return factor < 0; };
  return ((crossing.commutes & Crossing::kShift) != 0 || !affine.shifts()) &&
         ((crossing.commutes & Crossing::kNegativeScale) != 0 ||
          std::ranges::none_of(affine.scale, negative));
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
OrRefusal<Affine> Carry(const Node& node, const Crossing& crossing, Affine affine, bool forward,
                        PassContext& context) {
  if (crossing.form == Crossing::kSameAxes || (affine.uniform() && affine.rank == 0)) return affine;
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
  if (crossing.form == Crossing::kReshape) {
    const std::optional<Reason> risk = forward ? std::nullopt : BroadcastRisk(affine, from);
    return risk ? Refusal{*risk, &node} : Reshaped(node, affine, *from, *to);
  }
  const std::optional<AxisMap> axes = crossing.axes(in);
  if (!axes || axes->size() != output->size()) return Refusal{Reason::kShapeUnknown, &node};
  const int index = static_cast<int>(from->size()) + affine.axis;
  const auto target = forward ? std::ranges::find(*axes, index) - axes->begin() : (*axes)[index];
  if (target == kMixedAxis || target >= std::ssize(*to))
    return Refusal{Reason::kNotPerChannel, &node};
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
  return RecordOf(node.op()).crossing.form != Crossing::kNone && node.input_count() > 0 &&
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
  const Crossing& crossing = RecordOf(node.op()).crossing;
  if (!Allows(crossing, affine)) return Refusal{Reason::kDoesNotCommute, &node};
  if (crossing.form == Crossing::kConcat) return SplitOverConcat(node, affine, context);
  if (crossing.form == Crossing::kSum) return SplitOverSum(node, affine);
  OrRefusal<Affine> carried = Carry(node, crossing, affine, false, context);
  if (!carried.ok()) return carried.refusal();
  std::vector<InputChange> changes;
  for (int slot = 0; slot < (crossing.form == Crossing::kStack ? node.input_count() : 1); ++slot) {
    changes.push_back({slot, *carried});
  }
  return changes;
}

OrRefusal<Affine> CrossForward(const Node& node, int slot, const Affine& affine,
                               PassContext& context) {
  const Crossing& crossing = RecordOf(node.op()).crossing;
  const bool joins = crossing.form == Crossing::kStack || crossing.form == Crossing::kConcat ||
                     crossing.form == Crossing::kSum;
  if (slot != 0 || joins) return Refusal{Reason::kNoLayer, &node};
  if (!Allows(crossing, affine)) {
    return Refusal{crossing.commutes == Crossing::kNegativeScale ? Reason::kZeroPadding
                                                                 : Reason::kDoesNotCommute,
                   &node};
  }
  return Carry(node, crossing, affine, true, context);
}

}  // namespace graphfold
