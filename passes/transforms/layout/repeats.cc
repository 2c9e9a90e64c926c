#include <optional>

#include "passes/analysis/patterns.h"
#include "passes/transforms/layout/axis_slice.h"
#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

// tf.repeat of each index along the height or the width of an image:
// Reshape(Tile(ExpandDims(x, axis + 1), [1, ..., times, ..., 1]), sizes).
struct Repeat {
  static std::optional<Repeat> EndingAt(const Node& reshape, PassContext& context) {
    const Node* tile = reshape.op() == kReshape ? NodeOf(reshape.input(0), kTile) : nullptr;
    if (reshape.opaque() || tile == nullptr || !HasOneReader(*tile)) return std::nullopt;
    const Node& expansion = *tile->input(0).node;
    if (expansion.opaque() || !IsOneOf(expansion, {kExpandDims, kReshape})) return std::nullopt;
    const Value x = expansion.input(0);
    const std::optional<Ints> multiples = context.constants().IntsOf(tile->input(1));
    const PartialShape input = context.shapes().Of(x);
    PartialShape output = context.shapes().Of(reshape.output());
    if (!multiples || multiples->size() != 5 || !input || input->size() != 4 || !output ||
        output->size() != 4) {
      return std::nullopt;
    }
    const int axis = (*multiples)[2] != 1 ? 1 : 2;
    Ints expected(5, 1);
    expected[axis + 1] = (*multiples)[axis + 1];
    // Once the other sizes are those of x, the number of elements settles this one.
    (*output)[axis] = (*input)[axis];
    const bool repeats =
        *multiples == expected && expected[axis + 1] > 1 && expected[axis + 1] <= kMostTimes &&
        SymbolicallyEqual(output, input) &&
        SymbolicallyEqual(context.shapes().Of(expansion.output()), WithAxis(input, axis + 1, 1));
    if (!repeats) return std::nullopt;
    return Repeat{x, axis, expected[axis + 1], {&expansion, tile, &reshape}};
  }

  // The kernel finds each pixel's source in float, which must not round to its neighbour.
  static constexpr int64_t kMostTimes = 64;

  Value x;
  int axis;
  int64_t times;
  NodeList nodes;
};

}  // namespace

// repeat(repeat(x, m, axis=1), n, axis=2) => ResizeNearestNeighbor(x, [m * height, n * width])
bool SpellRepeatsAsResize(const Node& reshape, PassContext& context) {
  const std::optional<Repeat> second = Repeat::EndingAt(reshape, context);
  if (!second) return false;
  const std::optional<Repeat> first = Repeat::EndingAt(*second->x.node, context);
  const DType dtype = reshape.output_type();
  if (!first || first->axis == second->axis || !IsFloating(dtype)) return false;
  const Value x = first->x;
  NodeList absorbed = first->nodes;
  absorbed.insert(absorbed.end(), second->nodes.begin(), second->nodes.end());
  for (const Node* node : absorbed) {
    if (!MayReadInstead(*node, 1, x, context)) return false;
  }

  Ints factors = {first->times, second->times};
  if (first->axis == 2) std::swap(factors[0], factors[1]);
  Rewriter& rewriter = context.rewriter();
  const Value sibling = first->nodes[1]->input(1);
  Operation measure = Typed(kShape, dtype, {x});
  const Value sizes = AddHelper(reshape, "/sizes", std::move(measure), rewriter);
  const AxisSlice height_and_width = {.begin = 1, .end = 3};
  const Value old_size =
      AddHelper(reshape, "/old_size",
                height_and_width.AsOperation(sizes, 0, reshape, sibling, context), rewriter);
  const Value times = AddConstantBeside(reshape, sibling, "/times", IntVector(factors), context);
  const Value size =
      AddHelper(reshape, "/size", Typed(kMul, DType::kInt32, {old_size, times}), rewriter);
  Operation resize = Typed(kResizeNearestNeighbor, dtype, {x, size});
  resize.attrs.push_back({"half_pixel_centers", AttrValue::Bool(true)});
  Replace(reshape, std::move(resize), absorbed, context);
  return true;
}

}  // namespace graphfold
