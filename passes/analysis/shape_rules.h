#pragma once

#include <optional>
#include <vector>

#include "passes/analysis/symbolic_shape.h"
#include "passes/graph/node.h"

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

// Nothing is known of the outputs that a rule leaves out.
using ShapeRule = std::vector<ShapeFacts> (*)(const Operands&);

// Null if the op has none.
ShapeRule ShapeRuleOf(Op op);

// The parts of that table: ops that move elements about, and layers of networks.
ShapeRule LayoutShapeRuleOf(Op op);
ShapeRule NetworkShapeRuleOf(Op op);

// Makes a rule of a function that gives the shape of the only output.
template <PartialShape (*kShapeOf)(const Operands&)>
std::vector<ShapeFacts> OneShape(const Operands& operands) {
  return {{kShapeOf(operands)}};
}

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

// Whether `op` reads the shape of its input, and not its value.
inline bool MeasuresShape(Op op) {
  return op == Op::kShape || op == Op::kShapeN || op == Op::kSize || op == Op::kRank;
}

// Whether the node's `data_format` puts the channels on axis 1.
bool HasChannelsFirst(const Node& node);

// Which axes a reduction such as Sum, or a Squeeze, takes away; nothing if that is not known.
std::optional<std::vector<bool>> ReducedAxes(const Operands& operands);
std::optional<std::vector<bool>> SqueezedAxes(const Operands& operands);

// What Slice or StridedSlice takes from each axis of its input.
struct SlicePlan {
  static std::optional<SlicePlan> Of(const Operands& operands);

  // `starts` means nothing on an axis whose size is unknown.
  Shape starts;
  Shape steps;
  Shape counts;
  // `counts`, with axes dropped and added.
  Shape shape;
};

}  // namespace graphfold
