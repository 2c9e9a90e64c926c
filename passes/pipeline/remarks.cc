#include "passes/pipeline/remarks.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/analysis/batch_norm.h"
#include "passes/analysis/unfused_batch_norm.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/io/graph_def/function_summary.h"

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
     "Export the model for inference, or run `use_moving_averages` first. To go on training, run "
     "`fold_training_batch_norms`."},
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
     "Give the inputs a shape, at export or with --shape NAME=1,224,224,3."},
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
    {Reason::kInsideFunction, v1::INSIDE_FUNCTION,
     "It is in a function, where $0 depends on the call or could not be read.",
     "Run `inference`, which hands a function the arguments that are constant in every turn and "
     "call."},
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

// What holds of a batch norm that no pass looked at.
Refusal Untried(const Node& node) {
  if (HasTrait(node, kBatchNorm)) {
    if (const OrRefusal<BatchNorm> view = InferenceBatchNorm(node); !view.ok())
      return view.refusal();
  }
  return {Reason::kNotAttempted, &node};
}

// A batch norm on one side of a branch gets everything through Switch nodes. The
// branch is the cause, whatever else seemed to be.
Refusal RootCause(const Node& node, Refusal refusal) {
  const Node& blocker = *refusal.blocker;
  const bool lacks_constant = refusal.reason == Reason::kParametersNotConstant ||
                              refusal.reason == Reason::kWeightsNotConstant ||
                              refusal.reason == Reason::kValueFed;
  if (lacks_constant && blocker.op() == Op::k_Arg) return {Reason::kInsideFunction, &blocker};
  if (refusal.reason == Reason::kValueFed && !blocker.fed())
    return {Reason::kWrittenInPlace, &blocker};
  if (refusal.reason == Reason::kNoLayer && HasTrait(node, kBatchNorm) && IsSwitch(blocker.op()) &&
      !blocker.erased() && blocker.input(1).node->op() != Op::kLoopCond) {
    return {Reason::kModeChosenAtRunTime, &blocker};
  }
  const bool may_be_branch =
      refusal.reason == Reason::kTrainingMode || refusal.reason == Reason::kParametersNotConstant;
  if (!may_be_branch || !HasTrait(node, kBatchNorm)) return refusal;
  const Node& source = *node.input(1).node;
  return IsSwitch(source.op()) ? Refusal{Reason::kModeChosenAtRunTime, &source} : refusal;
}

// In a function the parameters are often arguments, so only the spelling tells of a batch norm.
bool EndsUnfusedBatchNorm(const Node& node, Shapes& shapes) {
  const std::optional<UnfusedBatchNorm> parts = UnfusedBatchNorm::EndingAt(node, shapes);
  return parts && parts->UsesStoredStatistics() && !shapes.constants().IsConstant(parts->scale);
}

class RemarkWriter {
 public:
  RemarkWriter(const Model& model, const Findings& findings, const Resources& resources,
               v1::Report& report)
      : findings_(findings),
        resources_(resources),
        meter_(model.graph.meter()),
        report_(report),
        has_copies_(findings.has_lifted_methods ||
                    (model.meta != nullptr && model.meta->signature_def_size() > 1)) {}

  void CountFolded() {
    const absl::flat_hash_set<const void*> distinct(findings_.folded.begin(),
                                                    findings_.folded.end());
    report_.set_batch_norms_folded(has_copies_ ? distinct.size() : findings_.folded.size());
  }

  absl::Status AddGraph(const Graph& graph, absl::string_view function) {
    Constants constants(resources_);
    Shapes shapes(graph, constants);
    for (const Node* node : graph.Nodes()) {
      GF_RETURN_IF_ERROR(resources_.cancellation.Check());
      const auto entry = findings_.misses.find(node);
      if (entry != findings_.misses.end() && entry->second.op == node->op()) {
        AddMiss(*node, entry->second, function, constants);
      } else if (HasTrait(*node, kBatchNorm) || ScalesByInverseRoot(*node, constants)) {
        AddMiss(*node, {Untried(*node), "", true}, function, constants);
      } else if (!function.empty() && EndsUnfusedBatchNorm(*node, shapes)) {
        AddMiss(*node, {{Reason::kInsideFunction, node}, "", true}, function, constants);
      }
    }
    return absl::OkStatus();
  }

  // For a function that cannot be made a graph.
  void AddUnreadable(const Function& function, const Graph& graph) {
    for (const StoredNode& node : ReadFunctionNodes(function).value_or(std::vector<StoredNode>())) {
      if (!HasTrait(graph.OpNamed(node.op).op, kBatchNorm)) continue;
      const Party party = {node.name, node.op};
      Add(Reason::kInsideFunction, party, party, true, function.name);
    }
  }

  // One for each pass and cause, since such a refusal may be made of thousands of nodes.
  void AddNotes(std::vector<std::string>& notes) const {
    for (const auto& [key, group] : groups_) {
      const auto& [pass, cause] = key;
      const std::string others =
          group.count == 1 ? "" : absl::StrCat(" and ", group.count - 1, " more");
      notes.push_back(
          absl::StrCat(pass, " left ", group.first, others, " alone, because ", cause, "."));
    }
  }

 private:
  struct Party {
    absl::string_view name;
    absl::string_view op;
  };
  struct Group {
    std::string first;
    size_t count = 0;
  };

  void AddMiss(const Node& node, const Findings::Miss& miss, absl::string_view function,
               Constants& constants) {
    if (miss.refusal.reason == Reason::kOther) {
      Group& group = groups_[{miss.pass, miss.refusal.cause}];
      if (group.count == 0)
        group.first = Quoted(node.name()) + (function.empty() ? "" : " in " + Quoted(function));
      ++group.count;
      return;
    }
    if (findings_.retired.contains(&node) || IsLayerNorm(node, constants)) return;
    if (has_copies_ && miss.is_batch_norm) {
      const bool is_first_copy = left_.insert(StatisticsOf(node, constants)).second;
      if (!is_first_copy) return;
    }
    const Refusal cause = RootCause(node, miss.refusal);
    Add(cause.reason, {node.name(), node.op_name()},
        {cause.blocker->name(), cause.blocker->op_name()}, miss.is_batch_norm, function)
        .set_pass_name(std::string(miss.pass));
  }

  v1::Remark& Add(Reason reason, Party node, Party blocker, bool is_batch_norm,
                  absl::string_view function) {
    const Wording& wording = kWordings[static_cast<int>(reason) - 1];
    v1::Remark& remark = *report_.add_remarks();
    remark.set_reason(wording.code);
    remark.set_node(std::string(node.name));
    remark.set_op(std::string(node.op));
    remark.set_blocker(std::string(blocker.name));
    remark.set_blocker_op(std::string(blocker.op));
    remark.set_message(absl::Substitute(wording.message, Quoted(blocker.name)));
    remark.set_advice(std::string(wording.advice));
    remark.set_is_batch_norm(is_batch_norm);
    remark.set_function(std::string(function));
    report_.set_batch_norms_left(report_.batch_norms_left() + (is_batch_norm ? 1 : 0));
    // It is held as a message, and again on the wire.
    meter_.Charge(2 * remark.ByteSizeLong());
    return remark;
  }

  const Findings& findings_;
  const Resources& resources_;
  GrowthMeter& meter_;
  v1::Report& report_;
  // Each signature and method of a SavedModel has a copy of its own of every layer.
  const bool has_copies_;
  absl::flat_hash_set<const void*> left_;
  std::map<std::pair<absl::string_view, absl::string_view>, Group> groups_;
};

}  // namespace

absl::Status ReportRemarks(const Model& model, Findings& findings, const Resources& resources,
                           v1::Report& report) {
  RemarkWriter writer(model, findings, resources, report);
  writer.CountFolded();
  GF_RETURN_IF_ERROR(writer.AddGraph(model.graph, ""));
  for (Function* function : ReachableFunctions(model)) {
    if (const Body* body = BodyOf(*function, model)) {
      GF_RETURN_IF_ERROR(writer.AddGraph(body->graph, function->name));
    } else {
      writer.AddUnreadable(*function, model.graph);
    }
  }
  writer.AddNotes(findings.notes);
  for (const Findings::Precision& found : findings.left_in_float) {
    v1::FloatNode& node = *report.add_left_in_float();
    node.set_node(found.node);
    node.set_op(found.op);
    node.set_reason(found.reason);
    node.set_function(found.function);
  }
  return absl::OkStatus();
}

}  // namespace graphfold
