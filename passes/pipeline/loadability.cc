#include "passes/pipeline/loadability.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/saved_model/init_op.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/verifier.h"
#include "passes/transforms/freeze/value_reads.h"

namespace graphfold {
namespace {

// A call or a custom op may do anything with a handle.
bool MayFill(const Link& use) {
  const Op op = use.node->op();
  return (use.slot == 0 && HasTrait(op, kFillsState)) || op == Op::kNotInTable ||
         HasTrait(op, kCallsFunctions);
}

// Whether an op that needs a variable or another resource is given a plain tensor.
absl::Status CheckHandles(const Graph& graph) {
  if (!MayGetValuesForVariables(graph)) return absl::OkStatus();
  for (const Node* node : graph.Nodes()) {
    if (node->input_count() == 0 || !GetsValueForVariable(*node, 0)) continue;
    const Value input = node->input(0);
    return InvalidArgument(
        "TensorFlow could not load the result: ", Quoted(node->name()), " (", node->op_name(),
        ") needs a variable, but gets ", Quoted(input.node->name()), " (", input.node->op_name(),
        "). The pass remove_training_leftovers repairs what only reads a frozen variable, and "
        "updates that no output needs; for any other, freeze the model again without it");
  }
  return absl::OkStatus();
}

absl::Status CheckTypes(const Graph& graph) {
  if (graph.types != Graph::Types::kCameUnfit) return absl::OkStatus();
  return WithContext(VerifyTypes(graph.Nodes()), "TensorFlow could not load the result");
}

absl::Status CheckStateIsFilled(const Model& model, const NodeList& filled_before,
                                const Findings& findings) {
  if (filled_before.empty() || model.saved != nullptr) return absl::OkStatus();
  const NodeList filled = FilledState(model.graph);
  const absl::flat_hash_set<const Node*> still_filled(filled.begin(), filled.end());
  for (const Node* node : filled_before) {
    if (node->erased() || node->fed() || still_filled.contains(node)) continue;
    if (HasTrait(*node, kStaticTable)) {
      return InvalidArgument("nothing in the result would fill the table ", Quoted(node->name()),
                             ". Add its initializer, such as init_all_tables, to the outputs");
    }
    // Other pipelines may prepare a graph that is frozen later, by the names of its variables.
    if (HasTrait(*node, kIsVariable) && findings.lacked_checkpoint) {
      return InvalidArgument("nothing in the result would give the variable ", Quoted(node->name()),
                             " a value. Give a checkpoint (--checkpoint) to freeze it from, or add "
                             "its initializer or restore op to the outputs");
    }
  }
  return absl::OkStatus();
}

// A loader restores the variables that a SavedModel lists, and no checkpoint has these.
absl::Status CheckListsNoVariables(const Model& model) {
  if (!model.meta->collection_def().contains("variables")) return absl::OkStatus();
  return InvalidArgument(
      "the pipeline adds variables, and a SavedModel result has no values for them. Run "
      "the training passes on a MetaGraph");
}

}  // namespace

NodeList FilledState(const Graph& graph) {
  if (!HasTrait(graph, kIsVariable) && !HasTrait(graph, kStaticTable)) return {};
  NodeList nodes = graph.Nodes();
  std::erase_if(nodes, [](const Node* node) {
    const bool holds_state = HasTrait(*node, kIsVariable) || HasTrait(*node, kStaticTable);
    return !holds_state || std::ranges::none_of(node->uses(), MayFill);
  });
  return nodes;
}

// Each run of such an op makes a new table, so the init op fills another than a signature reads.
absl::Status CheckTablesHaveNames(const Model& model) {
  if (model.saved == nullptr || model.meta == nullptr || !HasTrait(model.graph, kAnonymousTable))
    return absl::OkStatus();
  const std::vector<bool> runs_at_init = Ancestry(model.graph, InitOps(model));
  for (const Node* node : model.graph.Nodes()) {
    if (!HasTrait(*node, kAnonymousTable)) continue;
    if (!runs_at_init[node->id()] && !model.saved->values.Has(*node)) continue;
    return InvalidArgument(
        "nothing in the result would fill the anonymous table ", Quoted(node->name()),
        ", since only the object graph ties it to its contents. Write a SavedModel "
        "that keeps its objects, or save the model without experimental_is_anonymous");
  }
  return absl::OkStatus();
}

absl::Status CheckLoads(const Model& model, v1::ModelFormat format, const NodeList& filled_before,
                        const Findings& findings) {
  GF_RETURN_IF_ERROR(CheckHandles(model.graph));
  GF_RETURN_IF_ERROR(CheckTypes(model.graph));
  GF_RETURN_IF_ERROR(CheckStateIsFilled(model, filled_before, findings));
  return format == v1::SAVED_MODEL ? CheckListsNoVariables(model) : absl::OkStatus();
}

}  // namespace graphfold
