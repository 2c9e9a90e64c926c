#include "passes/io/init_op.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/graph/rewriter.h"
#include "passes/graph/wire.h"
#include "passes/io/saved_state.h"
#include "passes/io/tensor_name.h"

namespace graphfold {
namespace {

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
  if (!IsVariable(target.op())) {
    assign.op = target.output_is_ref() ? Op::kLookupTableImport : Op::kLookupTableImportV2;
    assign.attrs = {{"Tin", type(0)}, {"Tout", type(1)}};
  } else if (target.output_is_ref()) {
    assign.op = Op::kAssign;
    assign.attrs = {{"T", type(0)}, {"validate_shape", AttrValue::Bool(false)}};
  }
  for (const StoredTensor& value : values) {
    const std::string name = absl::StrCat(target.name(), "/saved_value");
    // A dense table saves its buckets as matrices, which TensorFlow imports only unseen.
    const bool hides_shape = !IsVariable(target.op()) && values.front().shape().size() != 1;
    assign.inputs.push_back(hides_shape ? AddOfUnknownShape(name, value, rewriter)
                                        : rewriter.Add(name, Constant(value)).output());
  }
  return rewriter.Add(absl::StrCat(target.name(), "/restore"), std::move(assign), target.device());
}

}  // namespace

NodeList InitOps(const Model& model) {
  NodeList ops;
  for (const char* key : kInitCollections) {
    const auto found = model.meta->collection_def().find(key);
    if (found == model.meta->collection_def().end()) continue;
    for (const std::string& name : found->second.node_list().value()) {
      if (const Node* node = model.graph.Find(ParseTensorName(name).node)) ops.push_back(node);
    }
  }
  absl::c_sort(ops, [](const Node* a, const Node* b) { return a->id() < b->id(); });
  ops.erase(std::unique(ops.begin(), ops.end()), ops.end());
  return ops;
}

void SetInitOp(absl::string_view name, tf::MetaGraphDef& meta) {
  for (const char* key : kInitCollections) meta.mutable_collection_def()->erase(key);
  (*meta.mutable_collection_def())[kMainOp].mutable_node_list()->add_value(std::string(name));
}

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

}  // namespace graphfold
