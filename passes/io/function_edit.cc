#include "passes/io/function_edit.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/graph/wire.h"

namespace graphfold {
namespace {

using Arguments = google::protobuf::RepeatedPtrField<tf::OpDef::ArgDef>;
using Types = absl::btree_map<int, TensorType>;

// These tie a function to others of the same signature.
constexpr const char* kKinshipAttrs[] = {"api_implements", "api_preferred_device",
                                         "forward_function_name", "backward_function_name"};

void SetShapes(const Types& types, tf::AttrValue& shapes) {
  for (const auto& [position, type] : types) {
    if (position >= shapes.list().shape_size()) return;
    tf::TensorShapeProto& shape = *shapes.mutable_list()->mutable_shape(position);
    shape.Clear();
    for (const int64_t size : type.shape) shape.add_dim()->set_size(size);
  }
}

absl::Status Retype(const Types& types, Arguments& arguments) {
  const auto is_list = [](const tf::OpDef::ArgDef& argument) {
    return !argument.number_attr().empty() || !argument.type_list_attr().empty();
  };
  for (const auto& [position, type] : types) {
    if (position >= arguments.size() || absl::c_any_of(arguments, is_list)) {
      return InvalidArgument("its arguments are not single tensors");
    }
    tf::OpDef::ArgDef plain;
    plain.set_name(arguments[position].name());
    plain.set_type(static_cast<tf::DataType>(type.dtype));
    arguments[position] = std::move(plain);
  }
  return absl::OkStatus();
}

void EditNodes(const std::vector<NodeEdit>& edits, tf::FunctionDef& def) {
  absl::flat_hash_map<absl::string_view, const NodeEdit*> edit_of;
  for (const NodeEdit& edit : edits) edit_of[edit.node] = &edit;
  // In a function an edge names the output that it reads, and a read of a variable
  // calls its own "value".
  absl::flat_hash_map<std::string, std::string> respelled;
  for (tf::NodeDef& node : *def.mutable_node_def()) {
    const auto found = edit_of.find(node.name());
    if (found == edit_of.end()) continue;
    if (node.op() == "ReadVariableOp") {
      respelled[node.name() + ":value"] = node.name() + ":output:0";
      respelled[node.name() + ":value:0"] = node.name() + ":output:0";
    }
    node.set_op(found->second->op);
    node.clear_attr();
    for (const Attr& attr : found->second->attrs) {
      attr.value.ToProto(&(*node.mutable_attr())[std::string(attr.name)]);
    }
  }
  const auto respell = [&](std::string& edge) {
    if (const auto found = respelled.find(edge); found != respelled.end()) edge = found->second;
  };
  for (tf::NodeDef& node : *def.mutable_node_def())
    absl::c_for_each(*node.mutable_input(), respell);
  for (auto& result : *def.mutable_ret()) respell(result.second);
}

}  // namespace

absl::StatusOr<Function> Edited(const Function& function, const FunctionEdit& edit) {
  tf::FunctionDef def;
  if (!def.ParseFromArray(function.def.data(), static_cast<int>(function.def.size()))) {
    return InvalidArgument("it does not parse");
  }
  tf::OpDef& signature = *def.mutable_signature();
  signature.set_name(edit.new_name);
  GF_RETURN_IF_ERROR(Retype(edit.arguments, *signature.mutable_input_arg()));
  if (edit.returns_arguments) {
    GF_RETURN_IF_ERROR(Retype(edit.arguments, *signature.mutable_output_arg()));
  }
  for (const auto& [position, type] : edit.arguments) {
    def.mutable_arg_attr()->erase(position);
    def.mutable_resource_arg_unique_id()->erase(position);
  }
  auto& attrs = *def.mutable_attr();
  if (attrs.contains("_input_shapes")) SetShapes(edit.arguments, attrs["_input_shapes"]);
  for (const char* name : kKinshipAttrs) attrs.erase(name);
  EditNodes(edit.nodes, def);
  return Function{edit.new_name, SharedBytes(SerializeDeterministically(def))};
}

AttrValue WithFunctionNames(const AttrValue& call, absl::Span<const std::string> names) {
  tf::AttrValue proto;
  call.ToProto(&proto);
  if (proto.has_func()) proto.mutable_func()->set_name(names.front());
  for (int i = 0; i < proto.list().func_size(); ++i) {
    proto.mutable_list()->mutable_func(i)->set_name(names[i]);
  }
  return AttrValue::FromProto(proto).value_or(call);
}

AttrValue WithShapes(const AttrValue& shapes, const Types& types) {
  tf::AttrValue proto;
  shapes.ToProto(&proto);
  SetShapes(types, proto);
  return AttrValue::FromProto(proto).value_or(shapes);
}

}  // namespace graphfold
