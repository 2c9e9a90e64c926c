// The rows that keep a FusedBatchNorm from being fused with the nodes around it.

#include <optional>
#include <vector>

#include "passes/transforms/spellings/channels.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

// Keras 2 normalizes each row of a reshaped input with a batch norm that trains.
const Node* RowNormalizerBehind(Value value, Constants& constants) {
  if (value.node->op() != kReshape) return nullptr;
  const Node* source = FindEventualSource(value.node->input(0), {kFusedBatchNormV3}, constants);
  return source != nullptr && source->BoolAttr("is_training") == true ? source : nullptr;
}

// Whether `scaled` + `beta` is a layer norm that oneDNN would fuse, and then get wrong.
bool IsLayerNormOfSeveralAxes(const Node& scaled, const Shape& beta, PassContext& context) {
  for (const int slot : {0, 1}) {
    const Node* normalizer = RowNormalizerBehind(scaled.input(slot), context.constants());
    if (normalizer == nullptr) continue;
    const std::optional<ConstantValue> gamma = context.constants().Find(scaled.input(1 - slot));
    if (beta.size() != 1 || (gamma && gamma->stored.shape() != beta)) return true;
    const PartialShape rows = context.shapes().Of(normalizer->input(0));
    return rows && rows->size() == 4 && (*rows)[2] >= 0 && (*rows)[2] != beta[0];
  }
  return false;
}

}  // namespace

// Reshape(FusedBatchNormV3(Reshape(x))) * gamma + beta => ... * gamma - (-beta)
bool UnfuseLayerNormOfSeveralAxes(const Node& sum, PassContext& context) {
  for (const int slot : {0, 1}) {
    const Value scaled = sum.input(slot);
    if (scaled.node->op() != kMul) continue;
    const std::optional<ConstantValue> constant = context.constants().Find(sum.input(1 - slot));
    if (!constant || !IsLayerNormOfSeveralAxes(*scaled.node, constant->stored.shape(), context))
      continue;
    const std::optional<Tensor> beta = context.constants().Load(*constant);
    std::optional<std::vector<double>> values = beta ? beta->Doubles() : std::nullopt;
    if (!values) continue;
    for (double& value : *values) value = -value;
    const Tensor negated = Tensor::OfDoubles(beta->dtype(), beta->shape(), *values);
    const Value subtrahend =
        AddConstantBeside(sum, sum.input(1 - slot), "/negated_beta", negated, context);
    context.rewriter().Redefine(sum, Typed(kSub, beta->dtype(), {scaled, subtrahend}));
    return true;
  }
  return false;
}

// FusedBatchNorm(Conv2D(x, w)) => FusedBatchNorm(Snapshot(Conv2D(x, w))), if the convolution has
// groups or the other layout, or if a Tanh or the Softplus of a mish follows.
bool UnfuseBatchNorm(const Node& batch_norm, PassContext& context) {
  if (batch_norm.BoolAttr("is_training") == true) return false;
  const Node* convolution = FindEventualSource(batch_norm.input(0), {kConv2D}, context.constants());
  if (convolution == nullptr) return false;
  const auto is_refused = [](const Node& reader) {
    return reader.op() == kTanh || reader.op() == kSoftplus;
  };
  if (!MixesLayouts(*convolution, batch_norm, context) &&
      !HasEventualReader(batch_norm, is_refused, context.constants()) &&
      HasGroups(*convolution, context) != true) {
    return false;
  }
  InsertSnapshot(batch_norm, 0, context.rewriter());
  return true;
}

}  // namespace graphfold
