#include <optional>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/training/contrib_sites.h"
#include "passes/transforms/training/quantizers.h"
#include "passes/transforms/training/selection.h"
#include "passes/transforms/training/tflite_sites.h"
#include "passes/transforms/training/tflite_spellings.h"
#include "passes/transforms/training/variable_lists.h"

namespace graphfold {
namespace {

// Ranges then follow a net that is still changing, also in a run of a few hundred steps.
constexpr double kTfliteRangeDecay = 0.99;

absl::StatusOr<int64_t> Bits(const PassContext& context, absl::string_view parameter) {
  const int64_t bits = context.arguments().Int(parameter).value_or(0);
  if (bits < 2 || bits > 16) {
    return InvalidArgument(parameter, " is ", bits, ", but it must be from 2 to 16");
  }
  return bits;
}

absl::StatusOr<bool> IsForTflite(const PassContext& context) {
  const std::string given = context.arguments().String("placement").value_or("");
  const std::string placement = absl::AsciiStrToLower(given);
  if (placement == "tflite" || placement == "contrib") return placement == "tflite";
  return InvalidArgument("placement is ", Quoted(given), ", but it must be contrib or tflite");
}

absl::StatusOr<Quantizers::Options> ReadOptions(bool is_for_tflite, PassContext& context) {
  Quantizers::Options options;
  options.is_training = context.arguments().Bool("is_training").value_or(true);
  options.symmetric_weights =
      is_for_tflite || context.arguments().Bool("symmetric_weights").value_or(false);
  if (is_for_tflite) options.range_decay = kTfliteRangeDecay;
  GF_ASSIGN_OR_RETURN(options.weight_bits, Bits(context, "weight_bits"));
  GF_ASSIGN_OR_RETURN(options.activation_bits, Bits(context, "activation_bits"));
  GF_ASSIGN_OR_RETURN(const std::optional<int64_t> delay, DelayArgument(context, "quant_delay"));
  if (options.is_training && delay && *delay > 0) {
    GF_ASSIGN_OR_RETURN(options.start, StepTest::Find(context, *delay));
  }
  return options;
}

absl::Status InsertAll(const std::vector<QuantizerSite>& sites, Quantizers& quantizers,
                       const PassContext& context) {
  for (const QuantizerSite& site : sites) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    quantizers.Insert(site);
  }
  return absl::OkStatus();
}

absl::Status PlaceAsContrib(const SkipList& skipped, Quantizers& quantizers, PassContext& context) {
  const NodeList nodes = context.graph().ProducersFirst();
  const ControlFlow flow(context.graph());
  const LayerSites layers = FindLayerSites(context.graph(), flow, skipped);
  for (const Node* layer : layers.passed_over) {
    context.Missed(*layer,
                   Because("no bias, Relu or Relu6 follows; fold any batch norm there first"));
  }
  GF_RETURN_IF_ERROR(InsertAll(layers.sites, quantizers, context));
  // Producers come first, since each quantizer may call for another after it.
  for (const Node* node : nodes) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    if (flow.OpenerOf(*node) != nullptr || skipped.Contains(*node)) continue;
    if (!IsQuantizedArithmetic(*node)) continue;
    quantizers.Insert(
        {absl::StrCat(node->name(), "/activation_", node->op_name(), "_quant"), node->output()});
  }
  return absl::OkStatus();
}

// The plan for the finished graph has no sites left, unless the placement is `contrib`.
void ListFloatNodes(const Int8Plan& plan, const PassContext& context, Findings& findings) {
  findings.left_in_float.clear();
  absl::flat_hash_set<const Node*> listed;
  const auto list = [&](const Node& node, const char* reason) {
    const bool is_new = listed.insert(&node).second;
    if (!is_new) return;
    context.graph().meter().Charge(sizeof(Findings::Precision) + node.name().size());
    findings.left_in_float.push_back(
        {.node = std::string(node.name()), .op = std::string(node.op_name()), .reason = reason});
  };
  for (const auto& [node, reason] : plan.float_nodes) list(*node, reason);
  for (const Node* node : plan.needed_by) {
    if (node != nullptr) list(*node, "Only placement=tflite has a quantizer for it.");
  }
}

}  // namespace

// Activation(Layer(x, w) + b) => FakeQuant(Activation(Layer(x, FakeQuant(w)) + b))
absl::Status InsertFakeQuant(PassContext& context) {
  context.shapes().AssumeVariablesKeepShapes();
  GF_RETURN_IF_ERROR(CheckHasNoOptimizer(context.graph()));
  GF_ASSIGN_OR_RETURN(const bool is_for_tflite, IsForTflite(context));
  GF_ASSIGN_OR_RETURN(const Quantizers::Options options, ReadOptions(is_for_tflite, context));
  GF_ASSIGN_OR_RETURN(const VariableLists lists, VariableLists::Of(context.model()));
  const SkipList skipped(context);
  GF_RETURN_IF_ERROR(skipped.CheckNames(context.graph()));
  GF_RETURN_IF_ERROR(
      InlineForTraining(is_for_tflite ? Calls::kAll : Calls::kOfLayers, skipped, context));

  const auto plan = [&] {
    return PlanInt8(options.is_training, options.activation_bits, skipped, context);
  };
  Quantizers quantizers(options, context);
  if (is_for_tflite) {
    GF_RETURN_IF_ERROR(RespellForInt8(skipped, context));
    GF_RETURN_IF_ERROR(InsertAll(plan().sites, quantizers, context));
  } else {
    GF_RETURN_IF_ERROR(PlaceAsContrib(skipped, quantizers, context));
  }
  ListFloatNodes(plan(), context, context.findings());
  return lists.Register(quantizers.variables(), context);
}

}  // namespace graphfold
