#include "passes/transforms/training/batch_norm_terms.h"

#include <vector>

#include "absl/strings/str_cat.h"

namespace graphfold {
namespace {

// The fused op has these as outputs, but TensorFlow drops the gradients of those.
void AddMoments(Value x, const ChannelLayout& layout, const NodeMaker& make,
                BatchNormTerms& terms) {
  std::vector<int64_t> others;
  for (int axis = 0; axis < layout.rank; ++axis) {
    if (axis != layout.axis) others.push_back(axis);
  }
  const Value axes = make.Ints("axes", others);
  terms.mean = make.Reduce(Op::kMean, "batch_mean", x, axes, /*keep_dims=*/false);
  const Value center = make.Apply(Op::kStopGradient, "center", {terms.mean});
  const Value squares = make.Apply(Op::kSquaredDifference, "squares",
                                   {x, make.Shaped("center", center, layout.VectorShape())});
  terms.variance = make.Reduce(Op::kMean, "batch_variance", squares, axes, /*keep_dims=*/false);
}

}  // namespace

Shape ChannelLayout::VectorShape() const {
  Shape shape(rank - axis, 1);
  shape.front() = channels;
  return shape;
}

BatchNormTerms AddTerms(const BatchNorm& op, Value x, DType dtype, const ChannelLayout& layout,
                        const NodeMaker& make) {
  BatchNormTerms terms{op.mean, op.variance, make.Scalar("epsilon", op.epsilon)};
  if (op.is_training) {
    AddMoments(make.Cast("input/widened", x, dtype, op.parameter_dtype), layout, make, terms);
  }
  const Value radicand = make.Apply(Op::kAdd, "radicand", {terms.variance, terms.epsilon});
  terms.scale = make.Apply(Op::kRsqrt, "inverse_sigma", {radicand});
  if (op.gamma) terms.scale = make.Apply(Op::kMul, "scale", {terms.scale, *op.gamma});
  const Value scaled_mean = make.Apply(Op::kMul, "scaled_mean", {terms.mean, terms.scale});
  terms.shift = make.Apply(Op::kSub, "shift", {op.beta, scaled_mean});
  return terms;
}

void TakeOverResult(const Node& old, Value result, const NodeMaker& make, Rewriter& rewriter) {
  rewriter.ReplaceAllUsesWith(old.output(), result);
  if (!old.requested(0)) return;
  const Node& heir = make.Add("result", Typed(Op::kIdentity, result.dtype(), {result}));
  rewriter.InsertAfterAndTakeName(old, heir, absl::StrCat(old.name(), "_Unfolded"));
}

}  // namespace graphfold
