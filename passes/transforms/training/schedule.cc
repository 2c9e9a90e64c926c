#include "passes/transforms/training/schedule.h"

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "passes/base/errors.h"
#include "passes/ir/tensor_name.h"
#include "passes/transforms/affine/layers.h"
#include "passes/transforms/training/variables.h"

namespace graphfold {
namespace {

bool IsOptimizerOp(absl::string_view op_name) {
  absl::ConsumePrefix(&op_name, "Resource");
  absl::ConsumePrefix(&op_name, "Sparse");
  return absl::StartsWith(op_name, "Apply");
}

const Node* LayerBefore(const Graph& graph, const Node& node) {
  const std::vector<bool> needed = Ancestry(graph, {&node});
  for (const Node* candidate : graph.Nodes()) {
    if (needed[candidate->id()] && Layer::Of(*candidate)) return candidate;
  }
  return nullptr;
}

}  // namespace

absl::Status CheckHasNoOptimizer(const Graph& graph) {
  for (const Node* node : graph.Nodes()) {
    if (IsOptimizerOp(node->op_name())) {
      return InvalidArgument("the graph already has an optimizer: ", Quoted(node->name()), " is ",
                             Quoted(node->op_name()), ". Export the graph before you add ",
                             "gradients and the optimizer, and add them to the result");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<int64_t>> DelayArgument(const PassContext& context,
                                                     absl::string_view parameter) {
  const std::optional<int64_t> delay = context.arguments().Int(parameter);
  if (delay.value_or(0) < 0) {
    return InvalidArgument(parameter, " is ", delay.value_or(0),
                           ", but it counts steps: give 0 or more, or leave it out");
  }
  return delay;
}

absl::StatusOr<StepTest> StepTest::Find(PassContext& context, int64_t delay) {
  constexpr absl::string_view kAdvice =
      "Call tf.compat.v1.train.get_or_create_global_step() before you export the graph, or name "
      "an integer scalar with step=";
  const std::string name = context.arguments().String("step").value_or("");
  const absl::StatusOr<Value> step = FindValue(context.graph(), name, "step");
  if (!step.ok()) {
    const absl::string_view message = step.status().message();
    return InvalidArgument(message, absl::EndsWith(message, "?") ? " " : ". ", kAdvice);
  }
  const Node& node = *step->node;
  const DType dtype =
      HasTrait(node, kIsVariable) ? VariableType(node) : node.output_type(step->port);
  const PartialShape shape =
      HasTrait(node, kIsVariable) ? VariableShape(node) : context.shapes().Of(*step);
  if (!IsInteger(dtype) || (shape && !shape->empty())) {
    return InvalidArgument("the step ", Quoted(name), " is ", NameOf(dtype),
                           shape ? ShapeText(*shape) : "", ", not an integer scalar. ", kAdvice);
  }
  if (const Node* layer = LayerBefore(context.graph(), node)) {
    return InvalidArgument("the step ", Quoted(name), " is computed after the layer ",
                           Quoted(layer->name()),
                           ", which would need it. Name the step's variable");
  }
  return StepTest(*step, dtype, delay);
}

Value StepTest::Reached(const NodeMaker& make, absl::string_view name) {
  if (reached_) return *reached_;
  Value step = step_;
  if (HasTrait(*step.node, kIsVariable))
    step = make.Add(InScope(name, "step"), ReadOf(*step.node)).output();
  step = make.Cast(InScope(name, "Cast"), step, dtype_, DType::kInt64);
  const Node& delay =
      make.Add(InScope(name, "delay"), Constant(Tensor::OfInts(DType::kInt64, {}, {delay_})));
  return reached_.emplace(
      make.Add(name, Typed(Op::kGreaterEqual, DType::kInt64, {step, delay.output()})).output());
}

}  // namespace graphfold
