#include "passes/transforms/training/tflite_spellings.h"

#include <optional>
#include <utility>
#include <vector>

#include "passes/analysis/patterns.h"
#include "passes/transforms/simplify/matching.h"
#include "passes/transforms/training/batch_norm_terms.h"
#include "passes/transforms/training/deployed_graph.h"
#include "passes/transforms/training/node_maker.h"
#include "passes/transforms/training/tflite_kernels.h"

namespace graphfold {
namespace {

using enum Op;

// FusedBatchNorm(x, ...) => x * scale + shift. The op stays, for the updates of its averages.
void UnfuseBatchNorm(const Node& node, PassContext& context) {
  const std::optional<BatchNorm> op = BatchNorm::Of(node);
  if (!op || IsLayerNorm(node, context.constants())) return;
  for (int port = 1; node.requested(0) && port < node.output_count(); ++port) {
    if (node.requested(port)) return;
  }
  const NodeMaker make(context.rewriter(), node.name(), node.device(), op->parameter_dtype);
  const ChannelLayout layout = {op->rank, op->channel_axis};
  const Value x = make.Cast("widened", op->x, op->dtype, op->parameter_dtype);
  const BatchNormTerms terms = AddTerms(*op, x, op->parameter_dtype, layout, make);
  const Shape shape = layout.VectorShape();
  const Value product = make.Apply(kMul, "mul", {x, make.Shaped("scale", terms.scale, shape)});
  const Value sum = make.Apply(kAddV2, "add", {product, make.Shaped("shift", terms.shift, shape)});
  context.rewriter().AddControls(*sum.node, NodesOf(node.controls()));
  TakeOverResult(node, make.Cast("narrowed", sum, op->parameter_dtype, op->dtype), make,
                 context.rewriter());
}

// x * 1 => x, and x + 0 => x. Swish has the first, and Keras's Rescaling the second.
std::optional<Value> UnchangedOperand(const Node& node, Constants& constants) {
  if (node.op() != kMul && !IsSum(node)) return std::nullopt;
  for (const auto& [x, constant] : BothOrders(node)) {
    if (ScalarOf(constant, constants) == (IsSum(node) ? 0 : 1)) return x;
  }
  return std::nullopt;
}

std::optional<Operation> Int8Spelling(const Node& node, bool has_constant_divisor,
                                      PassContext& context) {
  const DType dtype = node.output_type();
  if (const std::optional<Value> x = UnchangedOperand(node, context.constants())) {
    return Typed(kIdentity, dtype, {*x});
  }
  const NodeMaker make(context.rewriter(), node.name(), node.device(), dtype);
  const Value x = node.input(0);
  if (has_constant_divisor) {
    const Value factor = make.Apply(kRealDiv, "factor", {make.Scalar("one", 1), node.input(1)});
    return Typed(kMul, dtype, {x, factor});
  }
  if (node.op() == kNeg) return Typed(kMul, dtype, {x, make.Scalar("factor", -1)});
  if (node.op() == kSquare) return Typed(kMul, dtype, {x, x});
  if (node.op() != kElu) return std::nullopt;
  // Elu(x) => Relu(x) + (Exp(Minimum(x, 0)) - 1)
  const Value negative = make.Apply(kMinimum, "negative", {x, make.Scalar("zero", 0)});
  const Value curve =
      make.Apply(kSub, "curve", {make.Apply(kExp, "exp", {negative}), make.Scalar("one", 1)});
  return Typed(kAddV2, dtype, {make.Apply(kRelu, "positive", {x}), curve});
}

}  // namespace

absl::Status RespellForInt8(const SkipList& skipped, PassContext& context) {
  const DeployedGraph deployed(context);
  const FusedGelus gelus(deployed);
  const ControlFlow flow(context.graph());
  // Each with whether it divides by a parameter, which only the unchanged graph can tell.
  std::vector<std::pair<const Node*, bool>> candidates;
  for (const Node* node : deployed.nodes()) {
    if (node->opaque() || node->input_count() == 0 || !IsFloating(node->output_type())) continue;
    if (skipped.Contains(*node) || flow.OpenerOf(*node) != nullptr) continue;
    if (gelus.interior.contains(node) || deployed.AddsNoise(*node)) continue;
    candidates.emplace_back(node,
                            HasTrait(*node, kDivides) && !deployed.IsActivation(node->input(1)));
  }
  for (const auto& [node, has_constant_divisor] : candidates) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    context.rewriter().Begin("respell_for_int8", *node);
    if (HasTrait(*node, kBatchNorm)) {
      UnfuseBatchNorm(*node, context);
    } else if (auto spelling = Int8Spelling(*node, has_constant_divisor, context)) {
      context.rewriter().Redefine(*node, *std::move(spelling));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
