// On the rows of one matrix, a dense layer is a MatMul, which TensorFlow fuses with its bias and
// activation, and whose weights it packs once. These rules do that where it takes few new nodes.

#include <algorithm>
#include <optional>

#include "passes/analysis/patterns.h"
#include "passes/transforms/layout/axis_slice.h"
#include "passes/transforms/layout/elementwise_run.h"
#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

bool IsDenseLayer(const Node& node, PassContext& context) {
  return node.op() == kBatchMatMulV2 && !node.opaque() && node.output_type() == DType::kFloat &&
         node.BoolAttr("adj_x") == false && context.constants().IsConstant(node.input(1)) &&
         context.shapes().RankOf(node.input(1)) == 2;
}

// The one dense layer that reads from `run`, or null.
const Node* OnlyLayerAfter(const NodeList& run) {
  NodeList layers;
  for (const Node* node : run) {
    for (const Link& use : node->uses()) {
      if (use.node->op() == kBatchMatMulV2) layers.push_back(use.node);
    }
  }
  return layers.size() == 1 ? layers.front() : nullptr;
}

// The BiasAdd that alone reads `layer`, or else the layer.
const Node& WithBias(const Node& layer) {
  if (!HasOneReader(layer)) return layer;
  const Node* bias_add = NodeOf(layer.uses().front().node->output(), kBiasAdd);
  return bias_add == nullptr || HasChannelsFirst(*bias_add) ? layer : *bias_add;
}

Operation AsMatMul(const Node& layer, Value rows) {
  Operation product = Typed(kMatMul, DType::kFloat, {rows, layer.input(1)});
  product.attrs.push_back({"transpose_b", AttrValue::Bool(layer.BoolAttr("adj_y") == true)});
  return product;
}

// The size of the last axis of the layer's data, if that has more than two axes.
std::optional<int64_t> RowLength(const Node& layer, Shapes& shapes) {
  const Shape shape = shapes.Of(layer.input(0)).value_or(Shape());
  if (shape.size() < 3 || shape.back() < 1 || shape.back() > INT32_MAX) return std::nullopt;
  return shape.back();
}

// Reshape(x, [-1, length]), for `layer` to read.
Operation RowsOf(Value x, int64_t length, const Node& layer, PassContext& context) {
  const Value sizes =
      AddConstantBeside(layer, layer.input(1), "/row_sizes", IntVector({-1, length}), context);
  return Typed(kReshape, DType::kFloat, {x, sizes});
}

// `last` keeps its name and shape, so a copy of it does its work on the rows.
void RestoreShape(const Node& last, Value sizes, Rewriter& rewriter) {
  Operation work = {last.op(), {last.input(0), last.input(1)}, AttrsWithoutShapes(last)};
  const Value flat = AddHelper(last, "/flat", std::move(work), rewriter);
  Operation reshape = Typed(kReshape, DType::kFloat, {flat, sizes});
  reshape.attrs.push_back({"Tshape", AttrValue::Type(sizes.dtype())});
  rewriter.Redefine(last, std::move(reshape));
}

// Between equal ranks, the rule for a tensordot would undo the rewrite.
bool ChangesRank(const Node& reshape, Shapes& shapes) {
  const std::optional<int> before = shapes.RankOf(reshape.input(0));
  const std::optional<int> after = shapes.RankOf(reshape.output());
  return !reshape.opaque() && before && after && *before != *after;
}

// Beside a batch of 0, a size of -1 follows from the input's other sizes, which rows do not have.
bool MayHaveOpenSize(const Node& reshape, PassContext& context) {
  if (context.constants().IsConstant(reshape.input(1))) return false;
  const std::optional<Shape> sizes = context.shapes().FactsOf(reshape.input(1)).sizes;
  return !sizes || std::ranges::count(*sizes, kUnknownSize) > 0;
}

// Reshape(y, [n, -1, 8]) => Reshape(y, [n, Shape(x)[1], 8]), if that is the size.
bool SpellOutOpenSize(const Node& reshape, Value x, PassContext& context) {
  const Node* pack = NodeOf(reshape.input(1), kPack);
  const Shape result = context.shapes().Of(reshape.output()).value_or(Shape());
  if (pack == nullptr || !pack->controls().empty() || std::ssize(result) != pack->input_count())
    return false;
  std::vector<Value> sizes(pack->inputs().begin(), pack->inputs().end());
  const auto is_open = [&](Value size) { return context.constants().IntsOf(size) == Ints{-1}; };
  const auto open = std::ranges::find_if(sizes, is_open);
  if (open == sizes.end() || result[open - sizes.begin()] == kUnknownSize) return false;
  const Shape shape = context.shapes().Of(x).value_or(Shape());
  const auto* twin = std::ranges::find(shape, result[open - sizes.begin()]);
  if (twin == shape.end()) return false;

  Rewriter& rewriter = context.rewriter();
  const Value measured = AddHelper(reshape, "/measured", Measure(x, pack->output_type()), rewriter);
  const AxisSlice element = {.begin = twin - shape.begin(), .drops_axis = true};
  *open = AddHelper(reshape, "/size", element.AsOperation(measured, 0, reshape, *open, context),
                    rewriter);
  const Operation target = {kPack, sizes, AttrsWithoutShapes(*pack)};
  rewriter.SetInput(reshape, 1, AddHelper(reshape, "/sizes", target, rewriter));
  return true;
}

}  // namespace

// Reshape(BatchMatMulV2(x, w), s) => Reshape(MatMul(Reshape(x, [-1, k]), w), s), as where attention
// splits its heads.
bool FlattenBeforeReshape(const Node& layer, PassContext& context) {
  if (!IsDenseLayer(layer, context)) return false;
  const Node& last = WithBias(layer);
  const std::optional<int64_t> length = RowLength(layer, context.shapes());
  if (!length || !HasOneReader(last)) return false;
  const Node& reader = *last.uses().front().node;
  if (reader.op() != kReshape || !ChangesRank(reader, context.shapes())) return false;
  if (MayHaveOpenSize(reader, context)) return SpellOutOpenSize(reader, layer.input(0), context);

  Rewriter& rewriter = context.rewriter();
  const Value rows =
      AddHelper(layer, "/rows", RowsOf(layer.input(0), *length, layer, context), rewriter);
  rewriter.Redefine(layer, AsMatMul(layer, rows));
  ForgetAnnotatedShapes(last, rewriter);
  return true;
}

// BatchMatMulV2(Reshape(x, s), w) => Reshape(MatMul(Reshape(x, [-1, k]), w), s), if w is square, as
// where attention joins its heads.
bool FlattenAfterReshape(const Node& layer, PassContext& context) {
  if (!IsDenseLayer(layer, context)) return false;
  Shapes& shapes = context.shapes();
  const Node* reshape = NodeOf(layer.input(0), kReshape);
  const std::optional<int64_t> length = RowLength(layer, shapes);
  if (!length || reshape == nullptr || !HasOneReader(*reshape) || !ChangesRank(*reshape, shapes))
    return false;
  if (shapes.Of(layer.input(1)) != Shape{*length, *length}) return false;

  Rewriter& rewriter = context.rewriter();
  const Node& last = WithBias(layer);
  const Value sizes =
      MayHaveOpenSize(*reshape, context)
          ? AddHelper(last, "/sizes", Typed(kShape, DType::kFloat, {reshape->output()}), rewriter)
          : reshape->input(1);
  const Value rows =
      AddHelper(layer, "/rows", RowsOf(reshape->input(0), *length, layer, context), rewriter);
  rewriter.AddControls(*rows.node, NodesOf(reshape->controls()));
  rewriter.Redefine(layer, AsMatMul(layer, rows));
  RestoreShape(last, sizes, rewriter);
  return true;
}

// A transformer's feed-forward block is two dense layers with an activation between them:
//
//   BatchMatMulV2(f(BatchMatMulV2(x, u)), v)
//       =>   Reshape(MatMul(f(MatMul(Reshape(x, [-1, k]), u)), v), Shape(x))
bool FlattenFeedForward(const Node& first, PassContext& context) {
  const auto is_dense_layer = [&context](const Node& node) { return IsDenseLayer(node, context); };
  if (!is_dense_layer(first)) return false;
  Shapes& shapes = context.shapes();
  const Value x = first.input(0);
  const std::optional<int64_t> length = RowLength(first, shapes);
  if (!length) return false;
  const PartialShape shape = shapes.Of(x);
  const std::optional<NodeList> run =
      ElementwiseRun(first, is_dense_layer, /*keeps_last_axis=*/true, shapes);
  const Node* second = run ? OnlyLayerAfter(*run) : nullptr;
  if (second == nullptr || !SymbolicallyEqual(shape, shapes.Of(second->output()))) return false;

  Rewriter& rewriter = context.rewriter();
  const Node& last = WithBias(*second);
  const Value rows = AddHelper(first, "/rows", RowsOf(x, *length, first, context), rewriter);
  const Value sizes = AddHelper(last, "/sizes", Typed(kShape, DType::kFloat, {x}), rewriter);
  rewriter.Redefine(first, AsMatMul(first, rows));
  for (const Node* node : *run) ForgetAnnotatedShapes(*node, rewriter);
  rewriter.Redefine(*second, AsMatMul(*second, second->input(0)));
  RestoreShape(last, sizes, rewriter);
  return true;
}

}  // namespace graphfold
