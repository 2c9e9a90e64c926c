// A dense layer that reads an embedding, through ops that work on each vector by itself, has only
// as many results as the table has rows. For a small vocabulary, such as characters or amino
// acids, those take less room than the layer's weights:
//
//   MatMul(LayerNorm(Gather(table, ids)), w) + bias
//       =>   Gather(MatMul(LayerNorm(table), w) + bias, ids)

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/analysis/patterns.h"
#include "passes/ops/einsum.h"
#include "passes/ops/evaluation.h"
#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

// These bound the work on one layer, to a few tenths of a second.
constexpr size_t kLargestRegion = 32;
constexpr size_t kMostBytes = size_t{4} << 20;
constexpr int64_t kMostProducts = int64_t{1} << 27;

// A product of the last axis of its first input with constant weights.
struct DenseLayer {
  static std::optional<DenseLayer> Of(const Node& node, Constants& constants) {
    if (node.opaque() || node.input_count() != 2 || node.output_type() != DType::kFloat)
      return std::nullopt;
    const std::optional<ConstantFacts> weights = constants.Describe(node.input(1));
    if (!weights || weights->dtype != DType::kFloat) return std::nullopt;
    const LayerForm& form = RecordOf(node.op()).layer;
    std::optional<DenseEinsum> axes;
    if (node.op() == kEinsum) {
      axes = DenseEinsum::Of(node);
    } else if (node.BoolAttr(form.transposes_data) == false) {
      axes = DenseEinsum{1, node.BoolAttr(form.transposes_weights) == true};
    }
    if (!axes || std::ssize(weights->shape) != 1 + axes->output_axes) return std::nullopt;
    Shape shape = weights->shape;
    if (axes->weights_transposed) std::ranges::reverse(shape);
    const Shape outputs(shape.begin() + 1, shape.end());
    return DenseLayer{shape[0], outputs, ElementCount(outputs).value_or(0),
                      axes->weights_transposed, weights->source_bytes};
  }

  int64_t depth;
  Shape output_shape;
  int64_t width;
  bool is_transposed;
  size_t stored_bytes;
};

// Whether an operand is a constant that varies along no more than this many last axes.
bool IsSameForEachId(Value operand, int64_t axes, int64_t rank, Constants& constants) {
  const std::optional<ConstantFacts> facts = constants.Describe(operand);
  if (!facts || std::ssize(facts->shape) > rank) return false;
  const auto leading = std::max<int64_t>(std::ssize(facts->shape) - axes, 0);
  return std::count(facts->shape.begin(), facts->shape.begin() + leading, 1) == leading;
}

// Whether `node`, of this rank, works on each id's part by itself: the last `axes` axes.
bool WorksIdById(const Node& node, int64_t axes, int64_t rank, Constants& constants) {
  const OpRecord& record = RecordOf(node.op());
  if (node.opaque() || record.evaluate == nullptr || HasTrait(node, kQuantizes)) return false;
  if (record.axes.kind == AxisForm::kReducedAxes) {
    const std::optional<Ints> reduced = constants.IntsOf(node.input(1));
    return node.BoolAttr("keep_dims") == true && (reduced == Ints{-1} || reduced == Ints{rank - 1});
  }
  if (node.op() == kBiasAdd) return !HasChannelsFirst(node) && constants.IsConstant(node.input(1));
  return HasTrait(node, kElementwise) && std::ranges::all_of(node.inputs(), [&](Value input) {
           return !constants.IsConstant(input) || IsSameForEachId(input, axes, rank, constants);
         });
}

// The nodes that compute a value from one lookup and from constants.
struct Region {
  static std::optional<Region> Behind(Value value, int rank, Constants& constants) {
    Region region = {.nodes = {value.node}};
    for (size_t i = 0; i < region.nodes.size(); ++i) {
      const Node& node = *region.nodes[i];
      if (IsOneOf(node, {kGather, kGatherV2}) && region.lookup == nullptr) {
        region.lookup = &node;
        continue;
      }
      if (i >= kLargestRegion || !WorksIdById(node, 1, rank, constants)) return std::nullopt;
      for (const Input& input : node.inputs()) {
        if (!constants.IsConstant(input) && std::ranges::count(region.nodes, input.node) == 0)
          region.nodes.push_back(input.node);
      }
    }
    return region.lookup == nullptr ? std::nullopt : std::optional(region);
  }

  NodeList nodes;
  const Node* lookup = nullptr;
};

// The rows of the small constant matrix in which `lookup` finds whole rows.
std::optional<int64_t> VocabularyOf(const Node& lookup, Constants& constants) {
  if (lookup.opaque() || lookup.IntAttr("batch_dims").value_or(0) != 0) return std::nullopt;
  if (lookup.op() == kGatherV2 && constants.IntsOf(lookup.input(2)) != Ints{0}) return std::nullopt;
  const std::optional<ConstantFacts> table = constants.Describe(lookup.input(0));
  if (!table || table->dtype != DType::kFloat || table->shape.size() != 2) return std::nullopt;
  const int64_t size = ElementCount(table->shape).value_or(0);
  if (size == 0 || size * sizeof(float) > kMostBytes) return std::nullopt;
  return table->shape[0];
}

Tensor Reshaped(const Tensor& tensor, Shape shape) {
  return *Tensor::View(tensor.dtype(), std::move(shape), tensor.bytes());
}

// Computes what nodes would give for the ids [[...[0, 1, 2, ...]...]].
class Tabulator {
 public:
  explicit Tabulator(PassContext& context) : context_(context) {}

  bool AddLookup(const Node& lookup, int rank) {
    const std::optional<Tensor> table = context_.constants().TensorOf(lookup.input(0));
    if (!table) return false;
    Shape shape = table->shape();
    shape.insert(shape.begin(), rank - 2, 1);
    tables_.emplace(&lookup, Reshaped(*table, shape));
    return true;
  }

  // Each sum is taken in double, and rounded once.
  bool AddProduct(const Node& node, const DenseLayer& layer) {
    const std::optional<Tensor> rows = Of(node.input(0));
    const std::optional<Tensor> weights = context_.constants().TensorOf(node.input(1));
    if (!rows || !weights || rows->dtype() != DType::kFloat || rows->shape().back() != layer.depth)
      return false;
    Shape shape(rows->shape().begin(), rows->shape().end() - 1);
    shape.insert(shape.end(), layer.output_shape.begin(), layer.output_shape.end());
    const int64_t column_stride = layer.is_transposed ? layer.depth : 1;
    const int64_t term_stride = layer.is_transposed ? 1 : layer.width;
    int64_t index = 0;
    const Evaluation evaluation = {{node}, {}, {}, kMostBytes, context_.resources()};
    const Tensors products = evaluation.Compute(shape, [&] {
      const int64_t row = index / layer.width * layer.depth;
      const int64_t column = index % layer.width * column_stride;
      ++index;
      double total = 0;
      for (int64_t i = 0; i < layer.depth; ++i)
        total += FloatAt(*rows, row + i) * FloatAt(*weights, column + i * term_stride);
      return Real(total);
    });
    if (products.empty()) return false;
    tables_.emplace(&node, products.front());
    return true;
  }

  // The recursion is no deeper than a region is large.
  std::optional<Tensor> Of(Value value) {
    if (context_.constants().IsConstant(value)) return context_.constants().TensorOf(value);
    if (tables_.contains(value.node)) return tables_.at(value.node);
    Tensors inputs;
    for (const Input& input : value.node->inputs()) {
      const std::optional<Tensor> operand = Of(input);
      if (!operand) return std::nullopt;
      inputs.push_back(*operand);
    }
    const Tensors outputs = Evaluate(*value.node, inputs, kMostBytes, context_.resources());
    if (outputs.size() != 1) return std::nullopt;
    tables_.emplace(value.node, outputs.front());
    return outputs.front();
  }

 private:
  // As OperandAt(), which is too slow for the inner loop of a product.
  static double FloatAt(const Tensor& tensor, int64_t index) {
    const auto number = tensor.Get<float>(index);
    return std::fabs(number) < std::numeric_limits<float>::min() ? 0 : number;
  }

  PassContext& context_;
  absl::flat_hash_map<const Node*, Tensor> tables_;
};

// The constant shift that alone reads `node` and keeps its shape, or else the node.
const Node& WithBias(const Node& node, const DenseLayer& layer, PassContext& context) {
  if (!HasOneReader(node)) return node;
  const auto [sum, slot] = node.uses().front();
  if (!IsSum(*sum) && sum->op() != kBiasAdd) return node;
  const PartialShape shape = context.shapes().Of(node.output());
  const bool is_bias =
      shape && context.constants().IsConstant(sum->input(1 - slot)) &&
      WorksIdById(*sum, std::ssize(layer.output_shape), std::ssize(*shape), context.constants()) &&
      SymbolicallyEqual(shape, context.shapes().Of(sum->output()));
  return is_bias ? *sum : node;
}

}  // namespace

bool FoldLayerIntoLookup(const Node& node, PassContext& context) {
  Constants& constants = context.constants();
  const std::optional<DenseLayer> layer = DenseLayer::Of(node, constants);
  if (!layer || !HasOneReader(*node.input(1).node) || constants.IsConstant(node.input(0)))
    return false;
  const int rank = context.shapes().RankOf(node.input(0)).value_or(0);
  std::optional<Region> region = Region::Behind(node.input(0), rank, constants);
  if (rank < 2 || !region) return false;
  const Node& lookup = *region->lookup;
  const std::optional<int64_t> vocabulary = VocabularyOf(lookup, constants);
  if (!vocabulary || context.shapes().RankOf(lookup.output()) != rank) return false;
  const int64_t size = MultiplySizes(*vocabulary, layer->width);
  const int64_t products = MultiplySizes(size, layer->depth);
  if (products <= 0 || products > kMostProducts || size * sizeof(float) > layer->stored_bytes)
    return false;
  const Node& last = WithBias(node, *layer, context);
  Tabulator tabulator(context);
  if (!tabulator.AddLookup(lookup, rank) || !tabulator.AddProduct(node, *layer)) return false;
  const std::optional<Tensor> results = tabulator.Of(last.output());
  if (!results || results->size() != size) return false;

  Shape shape = layer->output_shape;
  shape.insert(shape.begin(), *vocabulary);
  Operation gather = {lookup.op(), {}, AttrsWithoutShapes(lookup)};
  EraseAttr(gather.attrs, "_class");
  for (const Input& input : lookup.inputs()) gather.inputs.push_back(input);
  gather.inputs[0] =
      AddConstantBeside(last, node.input(1), "/table", Reshaped(*results, shape), context);
  if (&last != &node) region->nodes.push_back(&node);
  Replace(last, std::move(gather), region->nodes, context);
  return true;
}

}  // namespace graphfold
