#include "passes/transforms/freeze/value_reads.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "passes/analysis/patterns.h"
#include "passes/transforms/control_flow/call_edits.h"
#include "passes/transforms/freeze/handle_tracker.h"

namespace graphfold {
namespace {

// What one pass keeps for all the graphs of the module.
struct Copies {
  HandleTracker tracker;
  // By the function, whether it is the body of a loop, and the new types as text.
  absl::flat_hash_map<std::tuple<const Function*, bool, std::string>, Function*> of;
  // How many copies are being made, one inside another.
  int depth = 0;
};

bool IsPlainValue(Value value) {
  return value.dtype() != DType::kInvalid && value.dtype() != DType::kResource &&
         !value.node->output_is_ref(value.port);
}

// It must be in the branch and the loop frame of the value that `reader` reads.
Value AddScalarFor(const Node& reader, DType dtype, int64_t number, Rewriter& rewriter) {
  const Node& scalar = rewriter.Add(absl::StrCat(reader.name(), "/scalar"),
                                    Constant(Tensor::OfInts(dtype, {}, {number})), reader.device());
  const Value value = reader.input(0);
  const Node* anchor = value.node;
  // A control edge from a Switch is live on both of its sides.
  if (IsSwitch(anchor->op())) {
    anchor = &rewriter.Add(absl::StrCat(reader.name(), "/side"),
                           Typed(Op::kIdentity, value.dtype(), {value}), reader.device());
  }
  if (!IsFreeConstant(*anchor)) rewriter.AddControl(scalar, *anchor);
  return scalar.output();
}

void RetypeOp(const Node& node, DType dtype, Rewriter& rewriter) {
  const ValueForm& form = RecordOf(node.op()).on_value;
  const int64_t batch_dims = node.IntAttr("batch_dims").value_or(0);
  for (const char* name : {"dtype", "_output_shapes", "_handle_dtypes", "_handle_shapes"})
    rewriter.RemoveAttr(node, name);
  if (batch_dims == 0) {
    rewriter.RemoveAttr(node, "batch_dims");
    rewriter.SetOp(node, NameOf(form.op));
  } else {
    rewriter.RemoveAttr(node, "validate_indices");
    rewriter.SetOp(node, NameOf(Op::kGatherV2));
    rewriter.AppendInput(node, AddScalarFor(node, DType::kInt32, batch_dims, rewriter));
    rewriter.SetAttr(node, "Taxis", AttrValue::Type(DType::kInt32));
  }
  rewriter.SetAttr(node, form.type_attr, AttrValue::Type(dtype));
}

void RetypeIdentityN(const Node& node, Rewriter& rewriter) {
  std::vector<DType> types;
  for (int slot = 0; slot < node.input_count(); ++slot) {
    const bool changes = GetsValueForVariable(node, slot);
    types.push_back(changes ? node.input(slot).dtype() : node.input_type(slot));
  }
  if (std::ranges::equal(types, node.attr("T")->AsTypes())) return;
  rewriter.RemoveAttr(node, "_output_shapes");
  rewriter.SetAttr(node, "T", AttrValue::Types(types));
}

// Nothing unless all of it is known.
PartialShape ShapeOfFrozen(Value value, PassContext& context) {
  const Node& source = *Behind(value, kPassesInput).node;
  const bool is_argument = context.body() != nullptr && source.op() == Op::k_Arg;
  const AttrValue* declared = is_argument ? source.attr("shape") : nullptr;
  const PartialShape shape =
      declared != nullptr ? *declared->AsShape() : context.shapes().Of(value);
  return IsFullyKnown(shape) ? shape : std::nullopt;
}

// NOLINTBEGIN(misc-no-recursion): bounded by the limit on nesting.
absl::Status RetypeCall(const CallSite& site, PassContext& context) {
  const Model& model = context.model();
  if (!HasBodies(site, model)) return absl::OkStatus();
  const int max_nesting = context.resources().limits.max_nesting;
  auto& copies = context.Remembered<Copies>(Copies{HandleTracker(&model, max_nesting)});
  ArgumentChanges changes;
  std::string key;
  for (int index = 0; index < site.argument_count(); ++index) {
    const Value value = site.argument(index);
    const DType wanted = (*site.callees.front()->body)->arguments[index]->output_type();
    if (wanted != DType::kResource || !IsPlainValue(value)) continue;
    if (!copies.tracker.ObstacleIn(site, index, value.dtype()).empty()) continue;
    PartialShape shape = ShapeOfFrozen(value, context);
    absl::StrAppend(&key, index, NameOf(value.dtype()), shape ? ShapeText(*shape) : "", ",");
    changes[index] = {value.dtype(), std::move(shape)};
  }
  if (changes.empty()) return absl::OkStatus();
  if (copies.depth == max_nesting)
    return PastLimit("function calls nest more than ", max_nesting, " deep");
  ++copies.depth;
  std::vector<Function*> callees;
  for (size_t i = 0; i < site.callees.size(); ++i) {
    const auto retype = [&](PassContext& inner) {
      inner.rewriter().Begin("take_values_for_variables");
      ChangeSignature(*inner.body(), site.IsLoopBody(i), changes, inner.rewriter());
      return ReadValuesInPlaceOfVariables(inner);
    };
    const std::tuple copy_key(site.callees[i], site.IsLoopBody(i), key);
    if (!copies.of.contains(copy_key)) {
      GF_ASSIGN_OR_RETURN(Function * copy, context.EditCopy(*site.callees[i], "_frozen_", retype));
      copies.of[copy_key] = copy;
    }
    callees.push_back(copies.of[copy_key]);
  }
  --copies.depth;
  Retarget(site, callees, changes, context.rewriter());
  return absl::OkStatus();
}

absl::Status Retype(const Node& node, PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  if (const std::optional<CallSite> site = CallSite::Of(node, context.model().library))
    return RetypeCall(*site, context);
  if (node.op() == Op::kIdentityN) {
    RetypeIdentityN(node, rewriter);
    return absl::OkStatus();
  }
  // The back edge of a loop is still to come.
  const int slot = IsLoopHeader(node) && IsBackEdge(node.input(0)) ? node.input_count() - 1 : 0;
  if (!GetsValueForVariable(node, slot)) return absl::OkStatus();
  if (node.op() == Op::kVarIsInitializedOp || node.op() == Op::kIsVariableInitialized) {
    const Value yes = AddScalarFor(node, DType::kBool, 1, rewriter);
    rewriter.Redefine(node, Typed(Op::kIdentity, DType::kBool, {yes}));
  } else if (RecordOf(node.op()).on_value.op != Op::kNotInTable) {
    RetypeOp(node, node.input(slot).dtype(), rewriter);
  }
  return absl::OkStatus();
}

}  // namespace

bool GetsValueForVariable(const Node& node, int slot) {
  return (node.input_type(slot) == DType::kResource || node.input_is_ref(slot)) &&
         IsPlainValue(node.input(slot));
}

bool MayGetValuesForVariables(const Graph& graph) {
  // A value in place of a handle is an edge of the wrong type, but one for a reference is not.
  const auto takes_reference = [&](Op op) {
    return std::ranges::any_of(graph.OpNamed(NameOf(op)).inputs, &ArgDef::is_ref);
  };
  return graph.types != Graph::Types::kFit || std::ranges::any_of(graph.Ops(), takes_reference);
}

absl::Status ReadValuesInPlaceOfVariables(PassContext& context) {
  for (const Node* node : context.graph().ProducersFirst()) {
    if (node->input_count() == 0) continue;
    GF_RETURN_IF_ERROR(context.CheckLimits());
    context.rewriter().Begin("read_frozen_variable", *node);
    GF_RETURN_IF_ERROR(Retype(*node, context));
  }
  return absl::OkStatus();
}
// NOLINTEND(misc-no-recursion)

}  // namespace graphfold
