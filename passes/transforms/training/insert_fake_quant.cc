#include <optional>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/training/quantizer_sites.h"
#include "passes/transforms/training/quantizers.h"
#include "passes/transforms/training/variable_lists.h"

namespace graphfold {
namespace {

absl::StatusOr<int64_t> Bits(const PassContext& context, absl::string_view parameter) {
  const int64_t bits = context.arguments().Int(parameter).value_or(0);
  if (bits < 2 || bits > 16) {
    return InvalidArgument(parameter, " is ", bits, ", but it must be from 2 to 16");
  }
  return bits;
}

absl::StatusOr<Quantizers::Options> ReadOptions(PassContext& context) {
  Quantizers::Options options;
  options.is_training = context.arguments().Bool("is_training").value_or(true);
  options.symmetric_weights = context.arguments().Bool("symmetric_weights").value_or(false);
  GF_ASSIGN_OR_RETURN(options.weight_bits, Bits(context, "weight_bits"));
  GF_ASSIGN_OR_RETURN(options.activation_bits, Bits(context, "activation_bits"));
  GF_ASSIGN_OR_RETURN(const std::optional<int64_t> delay, DelayArgument(context, "quant_delay"));
  if (options.is_training && delay && *delay > 0) {
    GF_ASSIGN_OR_RETURN(options.start, StepTest::Find(context, *delay));
  }
  return options;
}

}  // namespace

// Activation(Layer(x, w) + b) => FakeQuant(Activation(Layer(x, FakeQuant(w)) + b))
absl::Status InsertFakeQuant(PassContext& context) {
  context.shapes().AssumeVariablesKeepShapes();
  GF_RETURN_IF_ERROR(CheckHasNoOptimizer(context.graph()));
  GF_ASSIGN_OR_RETURN(const Quantizers::Options options, ReadOptions(context));
  GF_ASSIGN_OR_RETURN(const VariableLists lists, VariableLists::Of(context.model()));
  const NodeList nodes = context.graph().ProducersFirst();
  const ControlFlow& flow = context.control_flow();
  const LayerSites layers = FindLayerSites(context.graph(), flow);
  for (const Node* layer : layers.passed_over) {
    context.Missed(*layer,
                   Because("no bias, Relu or Relu6 follows; fold any batch norm there first"));
  }

  Quantizers quantizers(options, context);
  for (const QuantizerSite& site : layers.sites) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    quantizers.Insert(site);
  }
  // Producers come first, since each quantizer may call for another after it.
  for (const Node* node : nodes) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    if (flow.OpenerOf(*node) == nullptr && IsQuantizedArithmetic(*node)) {
      quantizers.Insert(
          {absl::StrCat(node->name(), "/activation_", node->op_name(), "_quant"), node->output()});
    }
  }
  return lists.Register(quantizers.variables(), context);
}

}  // namespace graphfold
