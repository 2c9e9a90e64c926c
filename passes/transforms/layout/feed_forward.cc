// A transformer's feed-forward block is two dense layers with an activation between them. On the
// rows of one matrix they are MatMuls, which TensorFlow fuses with their bias and activation:
//
//   BatchMatMulV2(f(BatchMatMulV2(x, u)), v)
//       =>   Reshape(MatMul(f(MatMul(Reshape(x, [-1, k]), u)), v), Shape(x))

#include <optional>

#include "passes/analysis/patterns.h"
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

}  // namespace

bool FlattenFeedForward(const Node& first, PassContext& context) {
  const auto is_dense_layer = [&context](const Node& node) { return IsDenseLayer(node, context); };
  if (!is_dense_layer(first)) return false;
  Shapes& shapes = context.shapes();
  const Value x = first.input(0);
  const Shape shape = shapes.Of(x).value_or(Shape());
  if (shape.size() < 3 || shape.back() < 1 || shape.back() > INT32_MAX) return false;
  const std::optional<NodeList> run =
      ElementwiseRun(first, is_dense_layer, /*keeps_last_axis=*/true, shapes);
  const Node* second = run ? OnlyLayerAfter(*run) : nullptr;
  if (second == nullptr || !SymbolicallyEqual(shape, shapes.Of(second->output()))) return false;

  Rewriter& rewriter = context.rewriter();
  const Node& last = WithBias(*second);
  const Value row_sizes = AddConstantBeside(first, first.input(1), "/row_sizes",
                                            IntVector({-1, shape.back()}), context);
  const Value rows =
      AddHelper(first, "/rows", Typed(kReshape, DType::kFloat, {x, row_sizes}), rewriter);
  const Value sizes = AddHelper(last, "/sizes", Typed(kShape, DType::kFloat, {x}), rewriter);
  rewriter.Redefine(first, AsMatMul(first, rows));
  for (const Node* node : *run) ForgetAnnotatedShapes(*node, rewriter);
  rewriter.Redefine(*second, AsMatMul(*second, second->input(0)));
  // The last node keeps its name and shape, so a copy of it does its work.
  Operation work = {last.op(), {last.input(0), last.input(1)}, AttrsWithoutShapes(last)};
  const Value flat = AddHelper(last, "/flat", std::move(work), rewriter);
  rewriter.Redefine(last, Typed(kReshape, DType::kFloat, {flat, sizes}));
  return true;
}

}  // namespace graphfold
