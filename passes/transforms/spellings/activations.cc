// The rows about activations that oneDNN fuses, and then computes as others or not at all.

#include <algorithm>

#include "passes/analysis/patterns.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

// What a convolution that is fused with a sum takes for the slope of any LeakyRelu.
constexpr float kFusedSlope = 0.2F;

bool IsBiasedConvolution(Value value, Constants& constants) {
  const Node* bias_add = FindEventualSource(value, {kBiasAdd}, constants);
  return bias_add != nullptr &&
         FindEventualSource(bias_add->input(0), {kConv2D, kConv3D}, constants) != nullptr;
}

// Whether its factor is above 1, or may raise the rank of `x`. Grappler turns a division by a
// constant into a product.
bool Enlarges(const Node& scaling, Value x, PassContext& context) {
  Constants& constants = context.constants();
  const bool divides = HasTrait(scaling, kDivides);
  if (scaling.op() != kMul && !divides) return false;
  return std::ranges::any_of(scaling.inputs(), [&](Value input) {
    const std::optional<ConstantFacts> facts = constants.Describe(input);
    if (!facts || ElementCount(facts->shape) != 1 || !IsFloating(facts->dtype)) return false;
    const std::optional<Tensor> number = constants.TensorOf(input);
    if (!number) return false;
    if (number->rank() > context.shapes().RankOf(x).value_or(0)) return true;
    return (divides ? 1 / number->DoubleAt(0) : number->DoubleAt(0)) > 1;
  });
}

}  // namespace

// LeakyRelu(BiasAdd(conv(x, w), b) + y) => LeakyRelu(Snapshot(BiasAdd(conv(x, w), b) + y)), and
// likewise for the Softplus of a mish.
bool UnfuseActivationOfResidual(const Node& activation, PassContext& context) {
  if (activation.FloatAttr("alpha") == kFusedSlope) return false;
  Constants& constants = context.constants();
  const Node* sum = FindEventualSource(activation.input(0), {kAdd, kAddV2, kAddN}, constants);
  const auto is_layer = [&](Value term) { return IsBiasedConvolution(term, constants); };
  if (sum == nullptr || std::ranges::none_of(sum->inputs(), is_layer)) return false;
  InsertSnapshot(activation, 0, context.rewriter());
  return true;
}

// Maximum(x, x * 1.5) => Maximum(x, Snapshot(x * 1.5))
bool UnfuseSteepMaximum(const Node& maximum, PassContext& context) {
  for (const int slot : {0, 1}) {
    const Node& scaling = SourceOf(maximum.input(slot));
    const auto is_other_operand = [&](Value input) {
      return &SourceOf(input) == &SourceOf(maximum.input(1 - slot));
    };
    if (std::ranges::none_of(scaling.inputs(), is_other_operand)) continue;
    if (!Enlarges(scaling, maximum.input(1 - slot), context)) continue;
    InsertSnapshot(maximum, slot, context.rewriter());
    return true;
  }
  return false;
}

}  // namespace graphfold
