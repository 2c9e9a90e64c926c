#include "passes/transforms/control_flow/call_edits.h"

#include <algorithm>
#include <utility>

#include "graphfold/tf/graph.pb.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

constexpr int kGone = -1;

// The index of each argument after the changes, or kGone.
std::vector<int> NewIndices(int count, const ArgumentChanges& changes) {
  std::vector<int> indices;
  int next = 0;
  for (int index = 0; index < count; ++index) {
    const auto change = changes.find(index);
    const bool goes = change != changes.end() && !change->second;
    indices.push_back(goes ? kGone : next++);
  }
  return indices;
}

// `value` names a function or a list of them, and takes the names of as many of `callees`.
AttrValue WithCallees(const AttrValue& value, absl::Span<Function* const>& callees) {
  tf::AttrValue proto;
  value.ToProto(&proto);
  const auto rename = [&callees](tf::NameAttrList& function) {
    function.set_name(callees.front()->name);
    callees.remove_prefix(1);
  };
  if (proto.has_func()) {
    rename(*proto.mutable_func());
  } else {
    std::ranges::for_each(*proto.mutable_list()->mutable_func(), rename);
  }
  return AttrValue::FromProto(proto).value_or(value);
}

// `value` lists a shape for each variable of a loop, or none.
AttrValue WithShapes(const AttrValue& value, const ArgumentChanges& changes) {
  tf::AttrValue old;
  value.ToProto(&old);
  tf::AttrValue shapes;
  shapes.mutable_list();
  for (int index = 0; index < old.list().shape_size(); ++index) {
    const auto change = changes.find(index);
    if (change == changes.end()) {
      *shapes.mutable_list()->add_shape() = old.list().shape(index);
    } else if (change->second) {
      tf::AttrValue shape;
      AttrValue::OfShape(change->second->shape).ToProto(&shape);
      *shapes.mutable_list()->add_shape() = shape.shape();
    }
  }
  return AttrValue::FromProto(shapes).value_or(value);
}

Attrs RetargetedAttrs(const CallSite& site, absl::Span<Function* const> callees,
                      const ArgumentChanges& changes, const std::vector<int>& new_indices) {
  const Node& call = *site.node;
  const CallForm& form = RecordOf(call.op()).call;
  Attrs attrs(call.attrs().begin(), call.attrs().end());
  for (const absl::string_view name : form.callee_attrs) {
    AttrValue& value = std::ranges::find(attrs, name, &Attr::name)->value;
    value = WithCallees(value, callees);
  }
  // These hints speak of the old arguments.
  EraseAttrsIf(attrs, [&](const Attr& attr) {
    return attr.name == "_handle_dtypes" || attr.name == "_handle_shapes" ||
           (site.is_loop && attr.name == "_output_shapes");
  });
  for (Attr& attr : attrs) {
    if (!form.types_attr.empty() && attr.name == form.types_attr) {
      std::vector<DType> types;
      for (int index = 0; index < site.argument_count(); ++index) {
        if (new_indices[index] == kGone) continue;
        const auto change = changes.find(index);
        types.push_back(change == changes.end() ? attr.value.AsTypes()[index]
                                                : change->second->dtype);
      }
      attr.value = AttrValue::Types(types);
    } else if (attr.name == "output_shapes" && site.is_loop) {
      attr.value = WithShapes(attr.value, changes);
    } else if (attr.name == "_num_original_outputs") {
      const int64_t count =
          std::clamp<int64_t>(attr.value.AsInt().value_or(0), 0, site.argument_count());
      attr.value = AttrValue::Int(
          count - std::count(new_indices.begin(), new_indices.begin() + count, kGone));
    } else if (attr.name == "_read_only_resource_inputs") {
      std::vector<int64_t> slots;
      for (const int64_t slot : attr.value.AsInts()) {
        if (slot < site.first_argument || slot >= call.input_count()) continue;
        const int index = static_cast<int>(slot) - site.first_argument;
        if (!changes.contains(index)) slots.push_back(site.first_argument + new_indices[index]);
      }
      attr.value = AttrValue::Ints(slots);
    }
  }
  return attrs;
}

}  // namespace

bool HasBodies(const CallSite& site, const Module& module) {
  for (size_t i = 0; i < site.callees.size(); ++i) {
    const Body* body = BodyOf(*site.callees[i], module);
    if (body == nullptr || std::ssize(body->arguments) != site.argument_count()) return false;
    if (site.IsLoopBody(i) && body->results.size() != body->arguments.size()) return false;
  }
  return true;
}

void ChangeSignature(Body& body, bool is_loop_body, const ArgumentChanges& changes,
                     Rewriter& rewriter) {
  NodeList gone;
  for (const auto& [index, type] : changes) {
    NodeList ends = {body.arguments[index]};
    if (is_loop_body) ends.push_back(body.results[index]);
    if (!type) {
      gone.insert(gone.end(), ends.begin(), ends.end());
      continue;
    }
    for (const Node* end : ends) rewriter.SetAttr(*end, "T", AttrValue::Type(type->dtype));
    rewriter.SetAttr(*ends.front(), "shape", AttrValue::OfShape(type->shape));
  }
  rewriter.Erase(gone);
  const auto is_erased = [](const Node* node) { return node->erased(); };
  std::erase_if(body.arguments, is_erased);
  std::erase_if(body.results, is_erased);
}

void Retarget(const CallSite& site, absl::Span<Function* const> callees,
              const ArgumentChanges& changes, Rewriter& rewriter) {
  const Node& call = *site.node;
  const std::vector<int> new_indices = NewIndices(site.argument_count(), changes);
  Operation operation{call.op(),
                      {call.inputs().begin(), call.inputs().begin() + site.first_argument},
                      RetargetedAttrs(site, callees, changes, new_indices)};
  for (int index = 0; index < site.argument_count(); ++index) {
    if (new_indices[index] != kGone) operation.inputs.push_back(site.argument(index));
  }
  rewriter.Redefine(call, std::move(operation));
  if (call.op() == Op::kNotInTable) rewriter.SetOp(call, callees.front()->name);
  if (!site.is_loop) return;
  for (const Link& use : std::vector<Link>(call.uses().begin(), call.uses().end())) {
    const int port = use.node->input(use.slot).port;
    rewriter.SetInput(*use.node, use.slot, call.output(new_indices[port]));
  }
}

}  // namespace graphfold
