#include <vector>

#include "absl/strings/str_cat.h"
#include "passes/analysis/batch_norm.h"
#include "passes/rewrite/rules.h"

namespace graphfold {
namespace {

// y = Add(Mul(x, scale), shift)
void Lower(const BatchNorm& batch_norm, const ScaleAndShift& terms, Rewriter& rewriter) {
  const Node& node = *batch_norm.node;
  Shape shape(batch_norm.rank - batch_norm.channel_axis, 1);
  shape[0] = std::ssize(terms.scale);
  const auto constant = [&](absl::string_view suffix, const std::vector<double>& values) {
    const StoredTensor value = Tensor::OfDoubles(batch_norm.dtype, shape, values);
    rewriter.graph().meter().Charge(value.stored_bytes());
    const Node& added = rewriter.Add(absl::StrCat(node.name(), suffix),
                                     Constant(value.WithLineage(terms.lineage)), node.device());
    rewriter.AddControls(added, terms.anchors);
    return added.output();
  };
  const Node& product = rewriter.Add(
      absl::StrCat(node.name(), "_mul"),
      Typed(Op::kMul, batch_norm.dtype, {batch_norm.x, constant("_mul_param", terms.scale)}),
      node.device());
  rewriter.Redefine(node, Typed(Op::kAdd, batch_norm.dtype,
                                {product.output(), constant("_add_param", terms.shift)}));
}

bool LowerBatchNorm(const Node& node, PassContext& context) {
  const OrRefusal<BatchNorm> view = InferenceBatchNorm(node);
  const OrRefusal<ScaleAndShift> terms =
      view.ok() ? StorableScaleAndShiftOf(*view, context.constants()) : view.refusal();
  if (terms.ok()) {
    Lower(*view, *terms, context.rewriter());
  } else {
    context.Missed(node, terms.refusal());
  }
  return terms.ok();
}

}  // namespace

absl::Status LowerBatchNorms(PassContext& context) {
  return ApplyRules({{"lower_batch_norm", OpsWith(kBatchNorm), LowerBatchNorm}}, context);
}

}  // namespace graphfold
