#include <algorithm>
#include <vector>

#include "absl/strings/strip.h"
#include "passes/analysis/guards.h"
#include "passes/analysis/pass_context.h"
#include "passes/base/status_macros.h"
#include "passes/graph/identities.h"

// Freezing turns variables into Consts, but may leave the ops that took them as
// variables. TensorFlow cannot import such a graph.
namespace graphfold {
namespace {

bool Among(Op op, std::initializer_list<Op> ops) { return std::ranges::count(ops, op) > 0; }

bool UpdatesReference(Op op) { return Among(op, {Op::kAssign, Op::kAssignAdd, Op::kAssignSub}); }

bool UpdatesResource(Op op) {
  return Among(op, {Op::kAssignVariableOp, Op::kAssignAddVariableOp, Op::kAssignSubVariableOp});
}

bool PassesReference(Op op) {
  using enum Op;
  return Among(op, {kRefEnter, kRefExit, kRefIdentity, kRefMerge, kRefNextIteration, kRefSwitch});
}

// The type of input 0, if that is sure to be a plain value and no variable.
DType FrozenType(const Node& node) {
  if (node.input_count() == 0) return DType::kInvalid;
  const Value input = node.input(0);
  const DType dtype = input.node->output_type(input.port);
  return input.node->output_is_ref(input.port) || dtype == DType::kResource ? DType::kInvalid
                                                                            : dtype;
}

bool ReadsResource(Op op) {
  using enum Op;
  return Among(op, {kReadVariableOp, kResourceGather, kResourceGatherNd, kVariableShape,
                    kVarIsInitializedOp, kIsVariableInitialized});
}

// What `read` gives, when its first input is a value of type `dtype` in place of a variable.
Operation OnValue(const Node& read, DType dtype, Rewriter& rewriter) {
  const Value value = read.input(0);
  if (read.op() == Op::kReadVariableOp) return Typed(Op::kIdentity, dtype, {value});
  if (read.op() == Op::kVariableShape) {
    Operation shape = Typed(Op::kShape, dtype, {value});
    shape.attrs.push_back({"out_type", AttrValue::Type(read.output_type())});
    return shape;
  }
  const auto add_scalar = [&](DType type, int64_t number) {
    const Node& scalar = rewriter.Add(absl::StrCat(read.name(), "/scalar"),
                                      Constant(Tensor::OfInts(type, {}, {number})), read.device());
    // It must be in the loop frame of the value.
    if (!IsFreeConstant(*value.node)) rewriter.AddControl(scalar, *value.node);
    return scalar.output();
  };
  if (read.input_count() == 1)
    return Typed(Op::kIdentity, DType::kBool, {add_scalar(DType::kBool, 1)});
  const AttrValue index_type = AttrValue::Type(read.TypeAttr("Tindices").value_or(DType::kInt32));
  Operation gather = {Op::kGatherNd,
                      {value, read.input(1)},
                      {{"Tparams", AttrValue::Type(dtype)}, {"Tindices", index_type}}};
  if (read.op() == Op::kResourceGatherNd) return gather;
  const int64_t batch_dims = read.IntAttr("batch_dims").value_or(0);
  gather.op = Op::kGatherV2;
  gather.inputs.push_back(add_scalar(DType::kInt32, batch_dims));
  gather.attrs.push_back({"Taxis", AttrValue::Type(DType::kInt32)});
  if (batch_dims != 0) gather.attrs.push_back({"batch_dims", AttrValue::Int(batch_dims)});
  return gather;
}

// Marks, by id, the nodes whose values go into another that is pinned.
std::vector<bool> ValuesInUse(const Graph& graph) {
  std::vector<bool> in_use(graph.id_limit());
  NodeList pending = PinnedNodes(graph);
  std::erase_if(pending, [](const Node* node) { return UpdatesReference(node->op()); });
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    for (const Input& input : node.inputs()) {
      if (!in_use[input.node->id()]) pending.push_back(input.node);
      in_use[input.node->id()] = true;
    }
  }
  return in_use;
}

// What waits for the update must stay in its branch and frame, so an Identity takes its place.
void DropUpdate(const Node& update, const Guards& guards, Rewriter& rewriter) {
  const bool value_has_branch = guards.Has(*update.input(1).node, kControlFlow) &&
                                !guards.Has(*update.input(0).node, kControlFlow);
  rewriter.Redefine(
      update, Typed(Op::kIdentity, FrozenType(update), {update.input(value_has_branch ? 1 : 0)}));
}

}  // namespace

absl::Status RemoveTrainingLeftovers(PassContext& context) {
  const Graph& graph = context.graph();
  Rewriter& rewriter = context.rewriter();
  NodeList updates;
  for (const Node* node : graph.ProducersFirst()) {
    const Op op = node->op();
    const bool passes_handle =
        (op == Op::kIdentity || IsControlFlow(op)) && node->output_type() == DType::kResource;
    const bool updates_state = UpdatesReference(op) || UpdatesResource(op);
    if (!passes_handle && !updates_state && !PassesReference(op) && !ReadsResource(op)) continue;
    const DType dtype = FrozenType(*node);
    if (dtype == DType::kInvalid) continue;
    GF_RETURN_IF_ERROR(context.CheckCancelled());
    rewriter.Begin("read_frozen_variable", *node);
    if (updates_state) {
      updates.push_back(node);
    } else if (passes_handle) {
      rewriter.SetAttr(*node, "T", AttrValue::Type(dtype));
    } else if (ReadsResource(op)) {
      rewriter.Redefine(*node, OnValue(*node, dtype, rewriter));
    } else {
      rewriter.SetOp(*node, absl::StripPrefix(node->op_name(), "Ref"));
    }
  }
  if (updates.empty()) return absl::OkStatus();

  const Guards guards(graph);
  const std::vector<bool> in_use = ValuesInUse(graph);
  for (const Node* update : updates) {
    // One whose result is in use cannot be repaired, and the pipeline's end refuses the graph.
    if (update->erased() || in_use[update->id()]) continue;
    rewriter.Begin("drop_update_of_constant", *update);
    DropUpdate(*update, guards, rewriter);
    rewriter.EraseOrphans();
  }
  return absl::OkStatus();
}

}  // namespace graphfold
