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

// DepthToSpace spreads the channels c, c + n, c + 2n and so on over the pixels of channel c.
OrRefusal<Affine> Shuffled(const Node& node, const Affine& affine, const Shape& from,
                           const Shape& to) {
  const int axis = HasChannelsFirst(node) ? -3 : -1;
  const int64_t channels = to.end()[axis];
  if (channels < 1 || channels > kMostChannels) return Refusal{Reason::kShapeUnknown, &node};
  if (affine.axis != axis || affine.size() != from.end()[axis])
    return Refusal{Reason::kNotPerChannel, &node};
  Affine moved = {{}, {}, axis, -axis};
  for (int64_t i = 0; i < std::max(channels, affine.size()); ++i) {
    const std::pair terms(affine.scale[i % affine.size()], affine.shift[i % affine.size()]);
    if (i < channels) {
      moved.scale.push_back(terms.first);
      moved.shift.push_back(terms.second);
    } else if (terms != std::pair(moved.scale[i % channels], moved.shift[i % channels])) {
      return Refusal{Reason::kNotPerChannel, &node};
    }
  }
  return moved;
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
  if (crossing.form == Crossing::kShuffle) {
    if (from->size() != 4 || to->size() != 4) return Refusal{Reason::kMalformed, &node};
    return Shuffled(node, affine, *from, *to);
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

// A value and its parts along one axis: the output and the inputs of a concat, or the input and
// the outputs of a split.
class Partition {
 public:
  static OrRefusal<Partition> Of(const Node& node, PassContext& context) {
    const OpRecord& record = RecordOf(node.op());
    const bool joins = record.crossing.form == Crossing::kConcat;
    Partition partition(node, context.shapes());
    for (int slot = 0; slot < node.input_count(); ++slot) {
      if (!IsDataSlot(node, slot)) continue;
      partition.whole_slot_ = slot;
      if (joins) partition.parts_.push_back({slot, node.input(slot)});
    }
    if (!joins && node.output_count() > kMostOutputs) return Refusal{Reason::kNoLayer, &node};
    for (int port = 0; !joins && port < node.output_count(); ++port)
      partition.parts_.push_back({port, node.output(port)});
    const Value whole = joins ? node.output() : node.input(partition.whole_slot_);
    const std::optional<int> rank = context.shapes().RankOf(whole);
    const std::optional<Ints> axes =
        context.constants().IntsOf(node.input(record.axes.SlotIn(node)));
    const std::optional<int> axis =
        rank && axes && axes->size() == 1 ? AxisIndex(axes->front(), *rank) : std::nullopt;
    if (!axis) return Refusal{Reason::kShapeUnknown, &node};
    partition.rank_ = *rank;
    partition.axis_ = *axis - *rank;
    return partition;
  }

  // Of a split.
  int whole_slot() const { return whole_slot_; }

  // What each part undergoes if the whole undergoes `affine`.
  OrRefusal<std::vector<Change>> OfParts(const Affine& affine) const {
    const bool is_along = !affine.uniform() && affine.axis == axis_;
    std::vector<Change> changes;
    int64_t taken = 0;
    for (const Part& part : parts_) {
      if (!is_along) {
        changes.push_back({part.index, affine});
        continue;
      }
      const int64_t width = WidthOf(part);
      if (width < 1) return Refusal{Reason::kShapeUnknown, part.value.node};
      if (width > affine.size() - taken) return Refusal{Reason::kNotPerChannel, node_};
      const auto share = [&](const std::vector<double>& terms) {
        return std::vector<double>(terms.begin() + taken, terms.begin() + taken + width);
      };
      changes.push_back(
          {part.index, {share(affine.scale), share(affine.shift), axis_, affine.rank}});
      taken += width;
    }
    if (is_along && taken != affine.size()) return Refusal{Reason::kNotPerChannel, node_};
    return changes;
  }

  // What the whole undergoes if one part undergoes `affine`, and the others stay as they are.
  OrRefusal<Affine> OfWhole(int index, const Affine& affine) const {
    if (affine.rank > rank_ || (!affine.uniform() && affine.axis != axis_))
      return Refusal{Reason::kNotPerChannel, node_};
    Affine whole = {{}, {}, axis_, -axis_};
    for (const Part& part : parts_) {
      const int64_t width = WidthOf(part);
      if (width < 1 || width > kMostChannels - whole.size())
        return Refusal{Reason::kShapeUnknown, part.value.node};
      const Affine own = part.index == index ? affine : Affine();
      if (!own.uniform() && own.size() != width) return Refusal{Reason::kNotPerChannel, node_};
      const Affine spread = own.Spread(width);
      whole.scale.insert(whole.scale.end(), spread.scale.begin(), spread.scale.end());
      whole.shift.insert(whole.shift.end(), spread.shift.begin(), spread.shift.end());
    }
    return whole;
  }

 private:
  struct Part {
    int index;
    Value value;
  };

  // Each part folds by itself and looks at all the others, which takes quadratic time.
  static constexpr int kMostOutputs = 256;

  Partition(const Node& node, Shapes& shapes) : node_(&node), shapes_(&shapes) {}

  int64_t WidthOf(const Part& part) const {
    const PartialShape shape = shapes_->Of(part.value);
    return shape && std::ssize(*shape) == rank_ ? shape->end()[axis_] : kUnknownSize;
  }

  const Node* node_;
  Shapes* shapes_;
  std::vector<Part> parts_;
  int whole_slot_ = 0;
  int rank_ = 0;
  // It counts from the end.
  int axis_ = 0;
};

OrRefusal<std::vector<Change>> Only(int index, OrRefusal<Affine> affine) {
  if (!affine.ok()) return affine.refusal();
  return std::vector<Change>{{index, std::move(*affine)}};
}

bool Partitions(const Crossing& crossing) {
  return crossing.form == Crossing::kConcat || crossing.form == Crossing::kSplit;
}

// scale * (a + b) + shift = (scale * a + shift) + scale * b
OrRefusal<std::vector<Change>> SplitOverSum(const Node& node, const Affine& affine) {
  // A bias after a sum would only move.
  if (!affine.scales()) return Refusal{Reason::kNoLayer, &node};
  Affine scale_only = affine;
  std::ranges::fill(scale_only.shift, 0);
  std::vector<Change> changes = {{0, affine}};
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

OrRefusal<std::vector<Change>> CrossBackward(Value output, const Affine& affine,
                                             PassContext& context) {
  const Node& node = *output.node;
  const Crossing& crossing = RecordOf(node.op()).crossing;
  if (!Allows(crossing, affine)) return Refusal{Reason::kDoesNotCommute, &node};
  if (Partitions(crossing)) {
    const OrRefusal<Partition> partition = Partition::Of(node, context);
    if (!partition.ok()) return partition.refusal();
    if (crossing.form == Crossing::kConcat) return partition->OfParts(affine);
    return Only(partition->whole_slot(), partition->OfWhole(output.port, affine));
  }
  if (crossing.form == Crossing::kSum) return SplitOverSum(node, affine);
  OrRefusal<Affine> carried = Carry(node, crossing, affine, false, context);
  if (!carried.ok()) return carried.refusal();
  std::vector<Change> changes;
  for (int slot = 0; slot < (crossing.form == Crossing::kStack ? node.input_count() : 1); ++slot) {
    changes.push_back({slot, *carried});
  }
  return changes;
}

OrRefusal<std::vector<Change>> CrossForward(const Node& node, int slot, const Affine& affine,
                                            PassContext& context) {
  const Crossing& crossing = RecordOf(node.op()).crossing;
  if (Partitions(crossing) && IsDataSlot(node, slot)) {
    const OrRefusal<Partition> partition = Partition::Of(node, context);
    if (!partition.ok()) return partition.refusal();
    if (crossing.form == Crossing::kSplit) return partition->OfParts(affine);
    return Only(0, partition->OfWhole(slot, affine));
  }
  const bool joins = crossing.form == Crossing::kStack || crossing.form == Crossing::kSum;
  if (slot != 0 || joins || Partitions(crossing)) return Refusal{Reason::kNoLayer, &node};
  if (!Allows(crossing, affine)) {
    return Refusal{crossing.commutes == Crossing::kNegativeScale ? Reason::kZeroPadding
                                                                 : Reason::kDoesNotCommute,
                   &node};
  }
  return Only(0, Carry(node, crossing, affine, true, context));
}

}  // namespace graphfold
