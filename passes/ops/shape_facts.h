#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "passes/ir/node.h"
#include "passes/ops/symbolic_shape.h"

// How each op shapes its outputs. Shape inference applies these rules to symbolic
// shapes, and constant evaluation to real ones. A rule tells what holds in any run
// in which the op succeeds; it need not notice that the op would fail.
namespace graphfold {

using Ints = std::vector<int64_t>;

// Longer integer tensors are data, not shapes or axes.
inline constexpr int64_t kLongestInts = 1024;

// What is known of one value.
struct ShapeFacts {
  PartialShape shape;
  // For a short integer scalar or vector, such as the result of Shape: its
  // elements, each a size, kUnknownSize or a symbol. A negative one is unknown.
  std::optional<Shape> sizes;
  // The elements of a short integer constant, of any sign and rank.
  std::optional<Ints> ints;

  // Those of a constant of this shape. `ints` is as above.
  static ShapeFacts OfConstant(const Shape& shape, std::optional<Ints> ints);
};

// A node, with what is known of each of its inputs.
struct Operands {
  const PartialShape& shape(int slot) const { return inputs[slot].shape; }
  const std::optional<Shape>& sizes(int slot) const { return inputs[slot].sizes; }
  const std::optional<Ints>& ints(int slot) const { return inputs[slot].ints; }
  // The shape of an input that must have this rank; unknown sizes, if it is not known to.
  Shape Ranked(int slot, size_t rank) const;
  // The one element of a constant input, as an axis below `rank`.
  std::optional<int> Axis(int slot, int64_t rank) const;

  const Node& node;
  std::vector<ShapeFacts> inputs;
};

using OutputFacts = std::vector<ShapeFacts>;
// Nothing is known of the outputs that a rule leaves out.
using ShapeRule = OutputFacts (*)(const Operands&);

// Makes a rule of a function that gives the shape of the only output.
template <PartialShape (*kShapeOf)(const Operands&)>
OutputFacts OneShape(const Operands& operands) {
  return {{kShapeOf(operands)}};
}

// The rule of an op whose output has the shape of its first input.
OutputFacts SameShape(const Operands& operands);

// The shape that the input in `slot` spells out.
PartialShape SpelledShape(const Operands& operands, int slot);
template <int kSlot>
OutputFacts ShapeSpelledBy(const Operands& operands) {
  return {{SpelledShape(operands, kSlot)}};
}

// The shape in an attribute of `node`, with kUnknownSize for each negative size.
PartialShape ShapeAttr(const Node& node, absl::string_view name);

// `sizes` in a tensor of this type, in which they keep their values if they fit.
std::optional<Shape> SizesAs(DType dtype, std::optional<Shape> sizes);

// `shape` with one more axis; nothing if the axis is not known.
PartialShape WithAxis(PartialShape shape, std::optional<int> axis, int64_t size);

// 0, 1, 2 and so on: the AxisMap of an op that moves no axis.
std::vector<int> SameAxes(size_t rank);

// The inputs [first, first + count) of Concat or ConcatV2 are joined.
struct ConcatSlots {
  explicit ConcatSlots(const Node& concat)
      : first(concat.op() == Op::kConcat ? 1 : 0),
        count(concat.input_count() - 1),
        axis(first == 1 ? 0 : count) {}

  int first;
  int count;
  int axis;
};

// Whether the node's `data_format` puts the channels on axis 1.
bool HasChannelsFirst(const Node& node);

// The zeros that SAME puts before and after one axis; nothing if that depends on an unknown size.
std::optional<std::pair<int64_t, int64_t>> SamePadding(int64_t size, int64_t window,
                                                       int64_t stride);

// Which axes a reduction such as Sum, or a Squeeze, takes away; nothing if that is not known.
std::optional<std::vector<bool>> ReducedAxes(const Operands& operands);
std::optional<std::vector<bool>> SqueezedAxes(const Operands& operands);

}  // namespace graphfold
