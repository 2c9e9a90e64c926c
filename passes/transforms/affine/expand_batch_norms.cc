#include <utility>

#include "absl/strings/str_cat.h"
#include "passes/analysis/batch_norm.h"
#include "passes/rewrite/rules.h"

namespace graphfold {
namespace {

// y = x * k + (beta - mean * k), where k = rsqrt(variance + epsilon) * gamma
void Expand(const BatchNorm& batch_norm, Rewriter& rewriter) {
  const Node& node = *batch_norm.node;
  const DType dtype = batch_norm.parameter_dtype;
  const auto add = [&](absl::string_view name, Operation operation) {
    return rewriter.Add(absl::StrCat(node.name(), "/", name), std::move(operation), node.device())
        .output();
  };
  const auto constant = [&](absl::string_view name, const Tensor& value) {
    const Value added = add(name, Constant(value));
    rewriter.AddControl(*added.node, *batch_norm.variance.node);  // For its loop frame.
    return added;
  };
  Value sizes;
  if (batch_norm.channel_axis == 1) {
    Shape shape(batch_norm.rank, 1);
    shape[1] = -1;
    sizes = constant("NCHWShape", Tensor::OfInts(DType::kInt32, {batch_norm.rank}, shape));
  }
  const auto shaped = [&](absl::string_view name, Value parameter) {
    if (sizes.node == nullptr) return parameter;
    Operation reshape = Typed(Op::kReshape, dtype, {parameter, sizes});
    reshape.attrs.push_back({"Tshape", AttrValue::Type(DType::kInt32)});
    return add(absl::StrCat("NCHWShaped", name), std::move(reshape));
  };
  const auto narrowed = [&](absl::string_view name, Value value) {
    if (dtype == batch_norm.dtype) return value;
    return add(name,
               {Op::kCast,
                {value},
                {{"SrcT", AttrValue::Type(dtype)}, {"DstT", AttrValue::Type(batch_norm.dtype)}}});
  };
  const Value gamma = shaped("Scale", *batch_norm.gamma);
  const Value beta = shaped("Offset", batch_norm.beta);
  const Value mean = shaped("Mean", batch_norm.mean);
  const Value variance = shaped("Variance", batch_norm.variance);
  const Value epsilon = constant("Const", Tensor::OfDoubles(dtype, {}, {batch_norm.epsilon}));
  const Value padded = add("VarPlusEpsilon", Typed(Op::kAdd, dtype, {variance, epsilon}));
  const Value inverse = add("Inv", Typed(Op::kRsqrt, dtype, {padded}));
  const Value scale = add("Scaled", Typed(Op::kMul, dtype, {inverse, gamma}));
  const Value product =
      add("Mul", Typed(Op::kMul, batch_norm.dtype, {batch_norm.x, narrowed("ScaledCast", scale)}));
  const Value scaled_mean = add("Mul2", Typed(Op::kMul, dtype, {mean, scale}));
  const Value shift = add("Offset", Typed(Op::kSub, dtype, {beta, scaled_mean}));
  rewriter.Redefine(node,
                    Typed(Op::kAdd, batch_norm.dtype, {product, narrowed("OffsetCast", shift)}));
}

bool ExpandBatchNorm(const Node& node, PassContext& context) {
  if (node.op() == Op::kBatchNormWithGlobalNormalization) return false;
  const OrRefusal<BatchNorm> view = InferenceBatchNorm(node);
  const OrRefusal<ScaleAndShift> terms =
      view.ok() ? StorableScaleAndShiftOf(*view, context.constants()) : view.refusal();
  if (terms.ok()) {
    Expand(*view, context.rewriter());
  } else {
    context.Missed(node, terms.refusal());
  }
  return terms.ok();
}

}  // namespace

absl::Status ExpandBatchNorms(PassContext& context) {
  return ApplyRules({{"expand_batch_norm", OpsWith(kBatchNorm), ExpandBatchNorm}}, context);
}

}  // namespace graphfold
