#include "passes/analysis/shape_rules.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/match.h"

namespace graphfold {
namespace {

using Outputs = std::vector<ShapeFacts>;

// Sizes keep their values in these types, if they fit.
std::optional<Shape> SizesAs(DType dtype, std::optional<Shape> sizes) {
  if (!sizes || (dtype != DType::kInt32 && dtype != DType::kInt64)) return std::nullopt;
  for (int64_t& size : *sizes) {
    if (dtype == DType::kInt32 && size > std::numeric_limits<int32_t>::max()) size = kUnknownSize;
  }
  return sizes;
}

std::optional<std::vector<bool>> Marked(absl::Span<const int64_t> axes, size_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) {
    const std::optional<int> index = AxisIndex(axis, std::ssize(marked));
    if (!index) return std::nullopt;
    marked[*index] = true;
  }
  return marked;
}

PartialShape SameShape(const Operands& in) { return in.shape(0); }

// Control flow hands on sizes, but not `ints`: past a Switch nothing is constant.
Outputs SameValue(const Operands& in) { return {{in.shape(0), in.sizes(0)}}; }
Outputs BothBranches(const Operands& in) { return {SameValue(in)[0], SameValue(in)[0]}; }
Outputs EachValue(const Operands& in) { return in.inputs; }
Outputs Cast(const Operands& in) {
  return {{in.shape(0), SizesAs(in.node.output_type(), in.sizes(0))}};
}

PartialShape EitherShape(const Operands& in) {
  PartialShape common = in.inputs.empty() ? std::nullopt : in.shape(0);
  for (const ShapeFacts& input : in.inputs) {
    if (!common || !input.shape || input.shape->size() != common->size()) return std::nullopt;
    for (size_t i = 0; i < common->size(); ++i) {
      if ((*input.shape)[i] != (*common)[i]) (*common)[i] = kUnknownSize;
    }
  }
  return common;
}

PartialShape Broadcast(const Operands& in) {
  PartialShape shape = Shape();
  for (const ShapeFacts& input : in.inputs) shape = BroadcastAssumingValid(shape, input.shape);
  return shape;
}

// These answer with a scalar when the shapes do not fit, if they are asked to.
PartialShape Equality(const Operands& in) {
  return in.node.BoolAttr("incompatible_shape_error") == true ? Broadcast(in) : std::nullopt;
}

template <int64_t (*kCombine)(int64_t, int64_t)>
Outputs SizeArithmetic(const Operands& in) {
  ShapeFacts result{Broadcast(in)};
  const std::optional<Shape>& a = in.sizes(0);
  const std::optional<Shape>& b = in.sizes(1);
  if (a && b && !a->empty() && !b->empty() && result.shape) {
    Shape sizes;
    for (size_t i = 0; i < std::max(a->size(), b->size()); ++i) {
      sizes.push_back(kCombine((*a)[i % a->size()], (*b)[i % b->size()]));
    }
    result.sizes = SizesAs(in.node.output_type(), std::move(sizes));
  }
  return {result};
}

int64_t SubtractSizes(int64_t a, int64_t b) {
  return b == 0 ? a : b > 0 && a >= b ? a - b : kUnknownSize;
}
int64_t FloorDivideSizes(int64_t a, int64_t b) {
  return b == 1 ? a : a >= 0 && b > 0 ? a / b : kUnknownSize;
}

PartialShape Select(const Operands& in) { return in.shape(1) ? in.shape(1) : in.shape(2); }

Outputs ShapeOfEach(const Operands& in) {
  Outputs outputs;
  for (const ShapeFacts& input : in.inputs) {
    const int64_t rank = input.shape ? std::ssize(*input.shape) : kUnknownSize;
    outputs.push_back({Shape{rank}, SizesAs(in.node.output_type(), input.shape)});
  }
  return outputs;
}

int64_t Product(const Shape& sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) product = MultiplySizes(product, size);
  return product;
}

Outputs Size(const Operands& in) {
  const int64_t size = in.shape(0) ? Product(*in.shape(0)) : kUnknownSize;
  return {{Shape(), SizesAs(in.node.output_type(), Shape{size})}};
}

Outputs Rank(const Operands& in) {
  return {{Shape(), Shape{in.shape(0) ? std::ssize(*in.shape(0)) : kUnknownSize}}};
}

PartialShape Reduce(const Operands& in) {
  const std::optional<std::vector<bool>> reduced = ReducedAxes(in);
  if (!reduced) return std::nullopt;
  const bool keep_dims = in.node.BoolAttr("keep_dims") == true;
  Shape shape;
  for (size_t i = 0; i < reduced->size(); ++i) {
    if (!(*reduced)[i] || keep_dims) shape.push_back((*reduced)[i] ? 1 : (*in.shape(0))[i]);
  }
  return shape;
}

Outputs ReduceProduct(const Operands& in) {
  ShapeFacts result{Reduce(in)};
  if (in.sizes(0) && result.shape && ElementCount(*result.shape) == 1) {
    result.sizes = SizesAs(in.node.output_type(), Shape{Product(*in.sizes(0))});
  }
  return {result};
}

PartialShape Range(const Operands&) { return Shape{kUnknownSize}; }

}  // namespace

ShapeFacts ShapeFacts::OfConstant(const Shape& shape, std::optional<Ints> ints) {
  ShapeFacts facts{.shape = shape, .ints = std::move(ints)};
  if (facts.ints && shape.size() <= 1) {
    facts.sizes.emplace();
    for (const int64_t value : *facts.ints) facts.sizes->push_back(std::max(value, kUnknownSize));
  }
  return facts;
}

Shape Operands::Ranked(int slot, size_t rank) const {
  return shape(slot) && shape(slot)->size() == rank ? *shape(slot) : Shape(rank, kUnknownSize);
}

std::optional<int> Operands::Axis(int slot, int64_t rank) const {
  return ints(slot) && ints(slot)->size() == 1 ? AxisIndex(ints(slot)->front(), rank)
                                               : std::nullopt;
}

bool HasChannelsFirst(const Node& node) {
  return absl::StartsWith(node.StringAttr("data_format").value_or(""), "NC");
}

std::optional<std::vector<bool>> ReducedAxes(const Operands& in) {
  return in.shape(0) && in.ints(1) ? Marked(*in.ints(1), in.shape(0)->size()) : std::nullopt;
}

std::optional<std::vector<bool>> SqueezedAxes(const Operands& in) {
  const absl::Span<const int64_t> axes = in.node.IntsAttr("squeeze_dims");
  if (in.shape(0) && !axes.empty()) return Marked(axes, in.shape(0)->size());
  if (!IsFullyKnown(in.shape(0))) return std::nullopt;
  std::vector<bool> ones;
  for (const int64_t size : *in.shape(0)) ones.push_back(size == 1);
  return ones;
}

ShapeRule ShapeRuleOf(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case kIdentity: case kRefIdentity: case kSnapshot: case kStopGradient: case kPreventGradient:
    case kEnter: case kRefEnter: case kExit: case kRefExit:
      return SameValue;
    case kSwitch: case kRefSwitch:
      return BothBranches;
    case kMerge: case kRefMerge:
      return OneShape<EitherShape>;
    case kIdentityN:
      return EachValue;
    case kCast:
      return Cast;
    case kAbs: case kAddN: case kBiasAdd: case kBiasAddV1: case kCeil: case kCheckNumerics:
    case kClipByValue: case kCos: case kCumsum: case kDequantize: case kElu: case kEnsureShape:
    case kErf: case kErfc: case kExp: case kExpm1: case kFakeQuantWithMinMaxArgs:
    case kFakeQuantWithMinMaxVars: case kFakeQuantWithMinMaxVarsPerChannel: case kFloor:
    case kInv: case kIsFinite: case kIsInf: case kIsNan: case kLRN: case kLeakyRelu: case kLog:
    case kLog1p: case kLogSoftmax: case kLogicalNot: case kNeg: case kOnesLike:
    case kQuantizeAndDequantizeV2: case kQuantizeAndDequantizeV4: case kReciprocal: case kRelu:
    case kRelu6: case kReverseV2: case kRint: case kRound: case kRsqrt: case kSelu: case kSigmoid:
    case kSign: case kSin: case kSoftmax: case kSoftplus: case kSoftsign: case kSqrt: case kSquare:
    case kTanh: case kZerosLike: case kBatchNormWithGlobalNormalization: case kFusedBatchNorm:
    case kFusedBatchNormV2: case kFusedBatchNormV3:
      return OneShape<SameShape>;
    case kAdd: case kAddV2:
      return SizeArithmetic<AddSizes>;
    case kSub:
      return SizeArithmetic<SubtractSizes>;
    case kMul:
      return SizeArithmetic<MultiplySizes>;
    case kFloorDiv:
      return SizeArithmetic<FloorDivideSizes>;
    case kDiv: case kDivNoNan: case kFloorMod: case kGreater: case kGreaterEqual: case kLess:
    case kLessEqual: case kLogicalAnd: case kLogicalOr: case kMaximum: case kMinimum: case kMod:
    case kMulNoNan: case kPow: case kRealDiv: case kSelectV2: case kSquaredDifference:
    case kTruncateDiv: case kTruncateMod:
      return OneShape<Broadcast>;
    case kEqual: case kNotEqual:
      return OneShape<Equality>;
    case kSelect:
      return OneShape<Select>;
    case kShape: case kShapeN:
      return ShapeOfEach;
    case kSize:
      return Size;
    case kRank:
      return Rank;
    case kAll: case kAny: case kArgMax: case kArgMin: case kMax: case kMean: case kMin: case kSum:
      return OneShape<Reduce>;
    case kProd:
      return ReduceProduct;
    case kRange:
      return OneShape<Range>;
    default:
      break;
  }
  // clang-format on
  const ShapeRule rule = LayoutShapeRuleOf(op);
  return rule != nullptr ? rule : NetworkShapeRuleOf(op);
}

}  // namespace graphfold
