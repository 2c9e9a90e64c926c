// The rows about a layer's bias. The safe form of most is a plain sum in place of a BiasAdd.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "passes/transforms/affine/layers.h"
#include "passes/transforms/spellings/channels.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

// The bias, shaped so that broadcasting puts it on axis 1 of a value of this rank.
Value BiasAlongFirstAxis(const Node& bias_add, int rank, PassContext& context) {
  const Value bias = bias_add.input(1);
  std::vector<int64_t> sizes(rank - 1, 1);
  sizes[0] = -1;
  const Tensor shape = Tensor::OfInts(DType::kInt32, {rank - 1}, sizes);
  Operation reshape = Typed(kReshape, bias_add.output_type(),
                            {bias, AddConstantBeside(bias_add, bias, "/shape", shape, context)});
  reshape.attrs.push_back({"Tshape", AttrValue::Type(DType::kInt32)});
  const std::string name = absl::StrCat(bias_add.name(), "/bias");
  return context.rewriter().Add(name, std::move(reshape), bias_add.device()).output();
}

bool IsAllZeros(const Tensor& tensor) {
  const std::optional<std::vector<double>> values = tensor.Doubles();
  return values && std::ranges::count(*values, 0.0) == tensor.size();
}

// BiasAdd(x, bias) => AddV2(x, bias), where the bias broadcasts along the channels.
bool SpellAsSum(const Node& bias_add, PassContext& context) {
  const std::optional<int> rank =
      HasChannelsFirst(bias_add) ? context.shapes().RankOf(bias_add.input(0)) : 2;
  // Versions of TensorFlow disagree on the first axis of a BiasAdd of rank 3.
  if (!rank || *rank < 2 || *rank == 3) return false;
  Value bias = bias_add.input(1);
  if (const std::optional<Tensor> values = context.constants().TensorOf(bias)) {
    // Grappler drops a bias of zeros before it can do harm.
    if (IsAllZeros(*values)) return false;
    Shape shape(*rank - 1, 1);
    shape[0] = values->size();
    const absl::StatusOr<Tensor> shaped = Tensor::View(values->dtype(), shape, values->bytes());
    if (!shaped.ok()) return false;
    bias = AddConstantBeside(bias_add, bias, "/addend", *shaped, context);
  } else if (*rank > 2) {
    bias = BiasAlongFirstAxis(bias_add, *rank, context);
  }
  const DType dtype = bias_add.output_type();
  context.rewriter().Redefine(bias_add, Typed(kAddV2, dtype, {bias_add.input(0), bias}));
  context.rewriter().SetAttr(bias_add, kBiasMark, AttrValue::Bool(true));
  return true;
}

}  // namespace

// BiasAdd(Conv2D(x, w), bias) => AddV2(Conv2D(x, w), bias), if w is shallower than x.
bool UnfuseGroupedConvolutionBias(const Node& bias_add, PassContext& context) {
  const Node* convolution = FindEventualSource(bias_add.input(0), {kConv2D}, context.constants());
  if (convolution == nullptr) return false;
  // Where a fold may have made the BiasAdd, a doubt counts as groups.
  const std::optional<bool> has_groups = HasGroups(*convolution, context);
  if (has_groups == false) return false;
  if (!has_groups && !context.constants().IsConstant(convolution->input(1))) return false;
  return SpellAsSum(bias_add, context);
}

// BiasAdd(conv(x, w), bias) => AddV2(conv(x, w), bias), if only one of the two has its channels
// first.
bool UnfuseBiasOfOtherLayout(const Node& bias_add, PassContext& context) {
  const Node* convolution = FindEventualSource(
      bias_add.input(0), {kConv2D, kConv3D, kDepthwiseConv2dNative}, context.constants());
  if (convolution == nullptr || !MixesLayouts(*convolution, bias_add, context)) return false;
  // A fold gives a bias of one value the convolution's layout, whenever it brings the two together.
  if (SizeOfWeights(bias_add.input(1), 0, context) == 1) return false;
  return SpellAsSum(bias_add, context);
}

// BiasAdd(x, bias) + c => AddV2(x, bias) + c, if c has the rank of x but not its channels.
// Grappler would make that BiasAdd(c, bias) + x.
bool UnfuseSwappableBias(const Node& bias_add, PassContext& context) {
  const auto has_other_channels = [&](Value operand) {
    const std::optional<ConstantValue> constant = context.constants().Find(operand);
    if (!constant) return false;
    const Shape& shape = constant->stored.shape();
    if (shape.size() < 2) return false;
    const bool has_one_channel = (HasChannelsFirst(bias_add) ? shape[1] : shape.back()) == 1;
    if (has_one_channel == (SizeOfWeights(bias_add.input(1), 0, context) == 1)) return false;
    const std::optional<int> rank = context.shapes().RankOf(bias_add.input(0));
    return !rank || *rank == std::ssize(shape);
  };
  const auto is_swappable = [&](const Node& reader) {
    return IsSum(reader.op()) && std::ranges::any_of(reader.inputs(), has_other_channels);
  };
  if (!HasEventualReader(bias_add, is_swappable, context.constants())) return false;
  return SpellAsSum(bias_add, context);
}

// BiasAdd(MatMul(Transpose(x), w), bias) + y => AddV2(MatMul(Transpose(x), w), bias) + y
bool UnfuseBiasOfTransposedProduct(const Node& bias_add, PassContext& context) {
  Constants& constants = context.constants();
  const Node* product = FindEventualSource(bias_add.input(0), {kMatMul}, constants);
  if (product == nullptr) return false;
  // Grappler turns a Transpose into the attribute.
  if (product->BoolAttr("transpose_a") != true && SourceOf(product->input(0)).op() != kTranspose)
    return false;
  const auto is_sum = [](const Node& reader) { return IsSum(reader.op()) || reader.op() == kAddN; };
  return HasEventualReader(bias_add, is_sum, constants) && SpellAsSum(bias_add, context);
}

// MatMul(x, w) + c => Snapshot(MatMul(x, w)) + c, if c is one row of a higher rank.
bool UnfuseBiasOfHigherRank(const Node& sum, PassContext& context) {
  for (const int slot : {0, 1}) {
    if (SourceOf(sum.input(slot)).op() != kMatMul) continue;
    const Shape shape = context.shapes().Of(sum.input(1 - slot)).value_or(Shape());
    const auto is_one = [](int64_t size) { return size == 1; };
    if (shape.size() <= 2 || !std::all_of(shape.begin(), shape.end() - 1, is_one)) continue;
    InsertSnapshot(sum, slot, context.rewriter());
    return true;
  }
  return false;
}

// BiasAdd(Conv2D(x, w, ^c), bias, ^c) => BiasAdd(Conv2D(x, w, ^c), bias)
bool DropRepeatedControls(const Node& bias_add, PassContext& context) {
  const Node& convolution = *bias_add.input(0).node;
  const size_t count = bias_add.controls().size();
  if (count == 0 || convolution.op() != kConv2D || convolution.opaque()) return false;
  for (const Node* source : NodesOf(convolution.controls()))
    context.rewriter().RemoveControl(bias_add, *source);
  return bias_add.controls().size() < count;
}

}  // namespace graphfold
