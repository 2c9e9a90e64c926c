#include "passes/transforms/freeze/unfrozen_state.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/saved_model/init_op.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/wire.h"
#include "passes/rewrite/rewriter.h"
#include "passes/transforms/freeze/freeze_plan.h"
#include "passes/transforms/freeze/handle_tracker.h"

namespace graphfold {
namespace {

constexpr size_t kMostNamedVariables = 10;

using Kept = FreezePlan::Kept;

// Leaves room for the messages around it.
constexpr size_t kLargestValue = kLargestMessage - 1024;

// ParseTensor(serialized value), whose shape no loader can infer.
Value AddOfUnknownShape(const std::string& name, const StoredTensor& value, Rewriter& rewriter) {
  Rope serialized;
  value.AppendWire(serialized);
  tf::AttrValue text;
  text.mutable_tensor()->set_dtype(tf::DT_STRING);
  text.mutable_tensor()->add_string_val(serialized.Flatten());
  const Node& constant =
      rewriter.Add(name + "/serialized", {Op::kConst,
                                          {},
                                          {{"dtype", AttrValue::Type(DType::kString)},
                                           {"value", AttrValue::FromProto(text).value()}}});
  return rewriter
      .Add(name,
           {Op::kParseTensor, {constant.output()}, {{"out_type", AttrValue::Type(value.dtype())}}})
      .output();
}

const Node& AddAssignment(const Node& target, const std::vector<StoredTensor>& values,
                          Rewriter& rewriter) {
  const auto type = [&](size_t i) { return AttrValue::Type(values[i].dtype()); };
  Operation assign{Op::kAssignVariableOp, {target.output()}, {{"dtype", type(0)}}};
  if (!HasTrait(target, kIsVariable)) {
    assign.op = target.output_is_ref() ? Op::kLookupTableImport : Op::kLookupTableImportV2;
    assign.attrs = {{"Tin", type(0)}, {"Tout", type(1)}};
  } else if (target.output_is_ref()) {
    assign.op = Op::kAssign;
    assign.attrs = {{"T", type(0)}, {"validate_shape", AttrValue::Bool(false)}};
  }
  for (const StoredTensor& value : values) {
    const std::string name = absl::StrCat(target.name(), "/saved_value");
    // A dense table saves its buckets as matrices, which TensorFlow imports only unseen.
    const bool hides_shape = !HasTrait(target, kIsVariable) && values.front().shape().size() != 1;
    assign.inputs.push_back(hides_shape ? AddOfUnknownShape(name, value, rewriter)
                                        : rewriter.Add(name, Constant(value)).output());
  }
  return rewriter.Add(absl::StrCat(target.name(), "/restore"), std::move(assign), target.device());
}

// Has the init op give `targets`, which are variables and tables, their saved values before it
// does anything else.
absl::Status EmbedSavedValues(const NodeList& targets, Model& model) {
  NodeList steps = InitOps(model);
  NodeList ends = PinnedNodes(model.graph);
  std::erase_if(ends, [&](const Node* node) { return absl::c_linear_search(steps, node); });
  const std::vector<bool> runs_at_init = Ancestry(model.graph, steps);
  const std::vector<bool> runs_in_calls = Ancestry(model.graph, ends);

  Rewriter rewriter(model.graph, /*keep_diffs=*/false);
  rewriter.Begin("embed_saved_values");
  for (const Node* target : targets) {
    const std::string failure = "cannot carry the value of " + Quoted(target->name());
    const absl::StatusOr<std::vector<StoredTensor>> values = model.saved->values.Read(*target);
    GF_RETURN_IF_ERROR(WithContext(values.status(), failure));
    if (absl::c_any_of(*values, [](const auto& each) { return each.WireSize() > kLargestValue; })) {
      return PastLimit(failure, ": it would take the result past protobuf's 2 GiB");
    }
    const NodeList users = NodesOf(target->uses());
    steps.push_back(&AddAssignment(*target, *values, rewriter));
    for (const Node* user : users) {
      if (!runs_at_init[user->id()]) continue;
      if (runs_in_calls[user->id()]) {
        return InvalidArgument(failure, ": it is not frozen, and both a signature and the init op ",
                               "use it through ", Quoted(user->name()));
      }
      rewriter.AddControl(*user, *steps.back());
    }
  }
  const Node& init = rewriter.Add("init_saved_values", {Op::kNoOp});
  rewriter.AddControls(init, steps);
  rewriter.Finish();
  SetInitOp(init.name(), *model.meta);
  return absl::OkStatus();
}

// A later pass may free a variable that an earlier one had to keep, so only the
// finished graph can tell which are left and why.
absl::StatusOr<std::vector<Kept>> VariablesLeft(const Model& model, const Resources& resources) {
  if (!HasTrait(model.graph, kIsVariable)) return std::vector<Kept>();
  GF_ASSIGN_OR_RETURN(FreezePlan plan, PlanFreeze(model, model.saved->values, resources));
  for (const FreezePlan::Frozen& frozen : plan.frozen) {
    plan.kept.push_back({frozen.variable, "it needs freeze_variables at the pipeline's end"});
  }
  return std::move(plan.kept);
}

// Such a variable would fail at its first use, since its initializer is gone.
bool IsNeverSet(const Node& variable, const SavedValues& values, const std::vector<bool>& needed) {
  return !values.Has(variable) && std::ranges::all_of(variable.uses(), [&](const Link& use) {
    const Op op = use.node->op();
    return !needed[use.node->id()] || op == Op::kReadVariableOp || op == Op::kResourceGather ||
           (variable.output_is_ref() && TakesNoReference(use.node->def()));
  });
}

std::string Describe(const Kept& kept) {
  return absl::StrCat(Quoted(kept.variable->name()), " is not frozen: ", kept.why);
}

}  // namespace

absl::Status CarryUnfrozenState(v1::ModelFormat format, Model& model, const Resources& resources,
                                std::vector<std::string>& notes) {
  if (model.saved == nullptr) return absl::OkStatus();
  GF_ASSIGN_OR_RETURN(const std::vector<Kept> left, VariablesLeft(model, resources));
  for (size_t i = 0; i < std::min(left.size(), kMostNamedVariables); ++i) {
    notes.push_back(absl::StrCat("The variable ", Describe(left[i]), "."));
  }
  if (left.size() > kMostNamedVariables) {
    notes.push_back(absl::StrCat("In all, ", left.size(), " variables are not frozen."));
  }

  const std::vector<bool> needed = Ancestry(model.graph, PinnedNodes(model.graph));
  for (const Kept& kept : left) {
    if (!IsNeverSet(*kept.variable, model.saved->values, needed)) continue;
    return InvalidArgument("the outputs read the variable ", Quoted(kept.variable->name()),
                           ", which the saver does not restore and nothing sets");
  }
  NodeList targets = model.graph.Nodes();
  std::erase_if(targets, [&](const Node* node) {
    return !needed[node->id()] || !model.saved->values.Has(*node);
  });
  if (targets.empty()) return absl::OkStatus();
  if (format == v1::SAVED_MODEL) return EmbedSavedValues(targets, model);
  const Node* first = targets.front();
  const auto variable = std::ranges::find(left, first, &Kept::variable);
  return InvalidArgument(variable != left.end()
                             ? "the variable " + Describe(*variable)
                             : absl::StrCat(Quoted(first->name()), " (", first->op_name(),
                                            ") gets its contents from the checkpoint"),
                         ". Only a SavedModel can carry such a value");
}

}  // namespace graphfold
