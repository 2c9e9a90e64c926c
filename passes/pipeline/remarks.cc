#include "passes/pipeline/remarks.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/analysis/batch_norm.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/function_def.h"

namespace graphfold {
namespace {

struct Wording {
  Reason reason;
  v1::Reason code;
  // $0 stands for the node that is in the way.
  absl::string_view message;
  absl::string_view advice;
};

constexpr Wording kWordings[] = {
    {Reason::kNotAttempted, v1::NOT_ATTEMPTED, "No pass of this pipeline folds it.",
     "Run the pipeline `inference`, or the pass `fold_affine`."},
    {Reason::kTrainingMode, v1::TRAINING_MODE,
     "It normalizes with the statistics of each batch: its is_training is true, or absent.",
     "Export the model for inference or, to go on training, run `fold_training_batch_norms`."},
    {Reason::kParametersNotConstant, v1::PARAMETERS_NOT_CONSTANT,
     "Its parameter $0 is not a constant.",
     "Freeze the model, from its SavedModel or with --checkpoint, and fix any learning phase with "
     "--set."},
    {Reason::kMalformed, v1::MALFORMED,
     "The lengths, types or attributes at $0 do not fit together.",
     "Check that TensorFlow can run the model, and export it again."},
    {Reason::kStatisticsInUse, v1::STATISTICS_IN_USE,
     "An output other than its first is in use, at $0.",
     "Give --outputs that need only the normalized value."},
    {Reason::kNoLayer, v1::NO_LAYER,
     "It follows $0, which is no layer, and which a scale and a shift cannot cross.",
     "Nothing is wrong. To have it folded, put it directly after a layer."},
    {Reason::kValueShared, v1::VALUE_SHARED, "The fold would change a value that $0 also needs.",
     "If that node is not needed, give --outputs that leave it out."},
    {Reason::kValueRequested, v1::VALUE_REQUESTED,
     "The fold would change $0, which is an output or is named by a collection.",
     "If that value is not needed, leave it out of --outputs."},
    {Reason::kValueFed, v1::VALUE_FED, "The fold would reach into $0, which is an input.",
     "If callers do not feed it, leave it out of --inputs."},
    {Reason::kWeightsNotConstant, v1::WEIGHTS_NOT_CONSTANT,
     "The layer's weights, $0, are not constant.",
     "Freeze the model, from its SavedModel or with --checkpoint."},
    {Reason::kWeightsQuantized, v1::WEIGHTS_QUANTIZED,
     "The layer's weights come from $0, whose quantization the fold would undo.",
     "Fold before quantizing: with `inference`, or for training with `fold_training_batch_norms`."},
    {Reason::kNotPerChannel, v1::NOT_PER_CHANNEL, "It does not run along the channels of $0.",
     "Check that its axis and the layer's data format agree."},
    {Reason::kShapeUnknown, v1::SHAPE_UNKNOWN,
     "The shape at $0 is not known well enough to follow the channels.",
     "Give the inputs a shape, at export or with `strip_unused_nodes(shape=...)`."},
    {Reason::kDoesNotCommute, v1::DOES_NOT_COMMUTE,
     "Its shift, or a negative scale, cannot cross $0.",
     "Nothing is wrong. To have it folded, put it directly after the layer."},
    {Reason::kZeroPadding, v1::ZERO_PADDING,
     "No layer before it can take it, and $0 pads with zeros, which its shift would not reach.",
     "Nothing is wrong. To have it folded, put it directly after a layer, or use VALID padding."},
    {Reason::kNotFinite, v1::NOT_FINITE, "A weight, a scale or a bias at $0 would not be finite.",
     "Check the variances, or export the model in a wider type."},
    {Reason::kPrecisionLoss, v1::PRECISION_LOSS,
     "Folding it into $0 would lose most of the digits that its type has.",
     "Export the model in a wider type, or centre its input."},
    {Reason::kDeviceMismatch, v1::DEVICE_MISMATCH, "It is on another device than $0.",
     "Run `remove_device` first, or use `fold_affine`."},
    {Reason::kInsideFunction, v1::INSIDE_FUNCTION, "It is inside a function that was not inlined.",
     "Run `inline_functions`, and fix the condition of an If with --set. The body of a While stays "
     "as it is."},
    {Reason::kModeChosenAtRunTime, v1::MODE_CHOSEN_AT_RUN_TIME,
     "Whether it trains is chosen while the graph runs, at $0.",
     "Fix the learning phase with --set, and run `fold_branches` or `inference`."},
    {Reason::kMovingAveragesNotFound, v1::MOVING_AVERAGES_NOT_FOUND,
     "The updates of its two moving averages were not found.",
     "Export the graph with its update ops."},
    {Reason::kResultUnused, v1::RESULT_UNUSED, "Nothing reads its result.",
     "Run `remove_unused_nodes`, or make its result an output."},
    {Reason::kTooLarge, v1::TOO_LARGE,
     "The values at $0 are a short list that stands for a huge tensor.",
     "Store the weights in full."},
    {Reason::kWrittenInPlace, v1::WRITTEN_IN_PLACE,
     "The fold would reach into $0, whose buffer is written in place.",
     "Nothing is wrong. To have it folded, use an op that copies, such as TensorScatterAdd."},
};

static_assert(std::size(kWordings) == v1::Reason_MAX);
static_assert(std::ranges::all_of(kWordings, [](const Wording& wording) {
  return static_cast<int>(wording.reason) == wording.code &&
         wording.code == &wording - kWordings + 1;
}));

struct Party {
  absl::string_view name;
  absl::string_view op;
};

v1::Remark& AddRemark(Reason reason, Party node, Party blocker, bool is_batch_norm,
                      v1::Report& report) {
  const Wording& wording = kWordings[static_cast<int>(reason) - 1];
  v1::Remark& remark = *report.add_remarks();
  remark.set_reason(wording.code);
  remark.set_node(std::string(node.name));
  remark.set_op(std::string(node.op));
  remark.set_blocker(std::string(blocker.name));
  remark.set_blocker_op(std::string(blocker.op));
  remark.set_message(absl::Substitute(wording.message, Quoted(blocker.name)));
  remark.set_advice(std::string(wording.advice));
  remark.set_is_batch_norm(is_batch_norm);
  report.set_batch_norms_left(report.batch_norms_left() + (is_batch_norm ? 1 : 0));
  return remark;
}

// What holds of a batch norm that no pass looked at.
Refusal Untried(const Node& node) {
  if (IsBatchNormOp(node.op())) {
    if (const OrRefusal<BatchNorm> view = InferenceBatchNorm(node); !view.ok())
      return view.refusal();
  }
  return {Reason::kNotAttempted, &node};
}

// A batch norm on one side of a branch gets everything through Switch nodes. The
// branch is the cause, whatever else seemed to be.
Refusal RootCause(const Node& node, Refusal refusal) {
  const Node& blocker = *refusal.blocker;
  if (refusal.reason == Reason::kValueFed && !blocker.fed())
    return {Reason::kWrittenInPlace, &blocker};
  if (refusal.reason == Reason::kNoLayer && IsBatchNormOp(node.op()) && IsSwitch(blocker.op()) &&
      !blocker.erased() && blocker.input(1).node->op() != Op::kLoopCond) {
    return {Reason::kModeChosenAtRunTime, &blocker};
  }
  const bool may_be_branch =
      refusal.reason == Reason::kTrainingMode || refusal.reason == Reason::kParametersNotConstant;
  if (!may_be_branch || !IsBatchNormOp(node.op())) return refusal;
  const Node& source = *node.input(1).node;
  return IsSwitch(source.op()) ? Refusal{Reason::kModeChosenAtRunTime, &source} : refusal;
}

// A function's parameters are often its arguments, so its values tell nothing. There,
// a root of something plus a constant, where that is no statistic, is taken for a batch norm's.
bool IsRootOfVariance(const StoredNode& root,
                      const absl::flat_hash_map<absl::string_view, const StoredNode*>& nodes) {
  const auto source = [&](const StoredNode& node, size_t slot) -> const StoredNode* {
    if (slot >= node.inputs.size()) return nullptr;
    const auto entry = nodes.find(node.inputs[slot].substr(0, node.inputs[slot].find(':')));
    return entry == nodes.end() ? nullptr : entry->second;
  };
  const StoredNode* sum = root.op == "Rsqrt" || root.op == "Sqrt" ? source(root, 0) : nullptr;
  if (sum == nullptr || (sum->op != "Add" && sum->op != "AddV2")) return false;
  const StoredNode* epsilon = source(*sum, 1);
  const StoredNode* variance = source(*sum, 0);
  constexpr absl::string_view kReads[] = {"Identity", "ReadVariableOp", "Cast", "Reshape"};
  for (size_t depth = 0; variance != nullptr && depth < std::size(kReads) &&
                         std::ranges::count(kReads, variance->op) > 0;
       ++depth) {
    variance = source(*variance, 0);
  }
  return epsilon != nullptr && epsilon->op == "Const" &&
         (variance == nullptr || variance->op == "Const");
}

bool IsLayerNorm(const StoredNode& node,
                 const absl::flat_hash_map<absl::string_view, const StoredNode*>& nodes) {
  if (node.inputs.size() < 2) return false;
  const auto gamma = nodes.find(node.inputs[1].substr(0, node.inputs[1].find(':')));
  return gamma != nodes.end() && gamma->second->op == "Fill";
}

void ReportFunction(const Function& function, const Graph& graph, v1::Report& report) {
  const absl::StatusOr<std::vector<StoredNode>> nodes = ReadFunctionNodes(function);
  if (!nodes.ok()) return;
  absl::flat_hash_map<absl::string_view, const StoredNode*> by_name;
  for (const StoredNode& node : *nodes) by_name.emplace(node.name, &node);
  for (const StoredNode& node : *nodes) {
    if (IsLayerNorm(node, by_name)) continue;
    if (!IsBatchNormOp(graph.OpNamed(node.op).op) && !IsRootOfVariance(node, by_name)) continue;
    const Party party = {node.name, node.op};
    AddRemark(Reason::kInsideFunction, party, party, true, report).set_function(function.name);
  }
}

}  // namespace

absl::Status ReportRemarks(const Model& model, const Findings& findings, const Resources& resources,
                           v1::Report& report) {
  const Graph& graph = model.graph;
  // Each signature of a SavedModel has a copy of its own of every layer.
  const bool has_copies = model.meta != nullptr && model.meta->signature_def_size() > 1;
  const absl::flat_hash_set<const void*> folded(findings.folded.begin(), findings.folded.end());
  report.set_batch_norms_folded(has_copies ? folded.size() : findings.folded.size());
  absl::flat_hash_set<const void*> left;
  Constants constants(resources);
  for (const Node* node : graph.Nodes()) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    const auto entry = findings.misses.find(node);
    const bool was_missed = entry != findings.misses.end() && entry->second.op == node->op();
    if (!was_missed && !IsBatchNormOp(node->op()) && !ScalesByInverseRoot(*node, constants))
      continue;
    if (findings.retired.contains(node) || IsLayerNorm(*node, constants)) continue;
    const Findings::Miss miss =
        was_missed ? entry->second : Findings::Miss{Untried(*node), "", true};
    if (has_copies && miss.is_batch_norm) {
      const bool is_first_copy = left.insert(StatisticsOf(*node, constants)).second;
      if (!is_first_copy) continue;
    }
    const auto [reason, blocker] = RootCause(*node, miss.refusal);
    v1::Remark& remark =
        AddRemark(reason, {node->name(), node->op_name()}, {blocker->name(), blocker->op_name()},
                  miss.is_batch_norm, report);
    remark.set_pass_name(std::string(miss.pass));
    // It is held as a message, and again on the wire.
    graph.meter().Charge(2 * remark.ByteSizeLong());
  }
  for (const Function& function : graph.library().functions()) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    ReportFunction(function, graph, report);
  }
  return absl::OkStatus();
}

}  // namespace graphfold
