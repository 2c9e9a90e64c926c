#include "passes/pipeline/report.h"

#include <string>

#include "absl/container/btree_map.h"
#include "passes/io/graph_def/function_summary.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/tensor_name.h"

namespace graphfold {
namespace {

void Describe(const Journal::NodeState& state, v1::NodeState& proto) {
  proto.set_name(state.name.data(), state.name.size());
  proto.set_op(state.op.data(), state.op.size());
  for (const TensorName input : state.inputs) proto.add_inputs(Spell(input));
}

}  // namespace

v1::GraphSize SizeOf(const Model& model) {
  size_t nodes = model.graph.size();
  size_t weight_bytes = model.graph.weight_bytes();
  for (Function* function : ReachableFunctions(model)) {
    nodes += SummaryOf(*function).nodes;
    weight_bytes += SummaryOf(*function).weight_bytes;
  }
  if (model.saved != nullptr) weight_bytes += model.saved->values.VariableBytes();
  for (const auto& [key, tensor] : model.checkpoint.tensors) weight_bytes += tensor.stored_bytes();
  v1::GraphSize size;
  size.set_nodes(nodes);
  size.set_weight_bytes(weight_bytes);
  return size;
}

v1::GraphSummary Summarize(const Model& model, size_t model_bytes) {
  const Graph& graph = model.graph;
  absl::btree_map<absl::string_view, size_t> counts;
  for (const Op op : graph.Ops()) {
    if (op != Op::kNotInTable) counts[NameOf(op)] = graph.Count(op);
  }
  for (const Node* node : graph.Has(Op::kNotInTable) ? graph.Nodes() : NodeList()) {
    if (node->op() == Op::kNotInTable) ++counts[node->op_name()];
  }
  for (Function* function : ReachableFunctions(model)) {
    for (const auto& [op, count] : SummaryOf(*function).op_counts) counts[op] += count;
  }

  v1::GraphSummary summary;
  *summary.mutable_size() = SizeOf(model);
  summary.set_model_bytes(model_bytes);
  for (const auto& [op, count] : counts) {
    v1::GraphSummary::OpCount& entry = *summary.add_op_counts();
    entry.set_op(std::string(op));
    entry.set_count(count);
  }
  return summary;
}

void ReportDiff(absl::Span<const Journal::Rewrite> rewrites, v1::PassReport& report) {
  for (const Journal::Rewrite& rewrite : rewrites) {
    v1::Rewrite& proto = *report.add_diff();
    proto.set_rule(std::string(rewrite.rule));
    proto.set_node(std::string(rewrite.subject));
    proto.set_function(std::string(rewrite.function));
    for (const Journal::Change& change : rewrite.changes) {
      if (change.before && change.after) {
        v1::NodeChange& changed = *proto.add_changed();
        Describe(*change.before, *changed.mutable_before());
        Describe(*change.after, *changed.mutable_after());
        for (const absl::string_view name : change.attributes)
          changed.add_attributes(std::string(name));
      } else if (change.before) {
        Describe(*change.before, *proto.add_removed());
      } else if (change.after) {
        Describe(*change.after, *proto.add_added());
      }
    }
  }
}

void ReportQuantization(const Findings::Quantization& found, v1::Quantization& quantization) {
  quantization.set_cpu(found.cpu);
  quantization.set_requirement(found.requirement);
  if (found.sqnr_db) quantization.set_sqnr_db(*found.sqnr_db);
  quantization.set_calibration_samples(found.calibration_samples);
  quantization.set_test_samples(found.test_samples);
  quantization.set_is_guess(found.is_guess);
  for (const Findings::Precision& precision : found.layers) {
    v1::Quantization::Layer& layer = *quantization.add_layers();
    layer.set_node(precision.node);
    layer.set_op(precision.op);
    layer.set_is_int8(precision.reason.empty());
    if (precision.sqnr_db) layer.set_sqnr_db(*precision.sqnr_db);
    layer.set_reason(precision.reason);
  }
}

}  // namespace graphfold
