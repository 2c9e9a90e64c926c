#include "passes/io/graph_def/function_writer.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "passes/io/graph_def/function_signature.h"
#include "passes/io/graph_def/node_def.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

// These tie a function to others of the same signature.
constexpr const char* kKinshipAttrs[] = {"api_implements", "api_preferred_device",
                                         "forward_function_name", "backward_function_name"};

int OriginalIndex(const Node& end) { return static_cast<int>(*end.IntAttr("index")); }

// Appends the declaration of an argument or a result. Returns whether it is as it was.
bool Declare(const Node& end, const google::protobuf::RepeatedPtrField<tf::OpDef::ArgDef>& old,
             google::protobuf::RepeatedPtrField<tf::OpDef::ArgDef>& declarations) {
  const tf::OpDef::ArgDef& original = old[OriginalIndex(end)];
  const auto dtype = static_cast<tf::DataType>(*end.TypeAttr("T"));
  tf::OpDef::ArgDef& declared = *declarations.Add();
  if (dtype == original.type()) declared = original;
  declared.set_name(original.name());
  declared.set_type(dtype);
  return dtype == original.type();
}

class FunctionWriter {
 public:
  FunctionWriter(const Function& function, const Module& module)
      : old_(*function.head), head_(old_), body_(**function.body), library_(module.library) {
    head_.mutable_signature()->set_name(function.name);
    if (!function.is_copy) return;
    for (const char* name : kKinshipAttrs) head_.mutable_attr()->erase(name);
  }

  Rope Write() && {
    DeclareArguments();
    DeclareResults();
    DeclareEffects();
    tf::FunctionDef start;
    start.mutable_signature()->Swap(head_.mutable_signature());
    head_.clear_signature();
    Rope out(SharedBytes(SerializeDeterministically(start)));
    for (const Node* node : body_.graph.Nodes()) {
      if (!body_.Computes(*node)) continue;
      std::vector<std::string> inputs;
      for (const Input& input : node->inputs()) inputs.push_back(Spelled(input));
      for (const Link& control : node->controls()) inputs.push_back("^" + NameOf(*control.node));
      AppendFunctionNodeDef(*node, inputs, out, body_.graph.meter());
    }
    out.AppendCopy(SerializeDeterministically(head_));
    return out;
  }

 private:
  std::string NameOf(const Node& node) const {
    if (node.op() != Op::k_Arg) return std::string(node.name());
    return old_.signature().input_arg(OriginalIndex(node)).name();
  }

  std::string Spelled(Value value) {
    const auto [entry, is_new] = outputs_.try_emplace(value.node);
    if (is_new) entry->second = NamedOutputsOf(*value.node, library_);
    std::string text = NameOf(*value.node);
    for (const NamedOutput& output : entry->second) {
      const int index = value.port - output.first_port;
      if (value.node->op() != Op::k_Arg && index >= 0 && index < output.count)
        absl::StrAppend(&text, ":", output.name, ":", index);
    }
    body_.graph.meter().Charge(text.size());
    return text;
  }

  void DeclareArguments() {
    auto& declarations = *head_.mutable_signature()->mutable_input_arg();
    declarations.Clear();
    head_.clear_arg_attr();
    head_.clear_resource_arg_unique_id();
    const auto old_shapes = old_.attr().find("_input_shapes");
    const bool has_shapes =
        old_shapes != old_.attr().end() &&
        old_shapes->second.list().shape_size() == old_.signature().input_arg_size();
    tf::AttrValue shapes;
    for (const Node* argument : body_.arguments) {
      const int place = declarations.size();
      const int index = OriginalIndex(*argument);
      const bool is_same = Declare(*argument, old_.signature().input_arg(), declarations);
      if (is_same && old_.arg_attr().contains(index))
        (*head_.mutable_arg_attr())[place] = old_.arg_attr().at(index);
      if (is_same && old_.resource_arg_unique_id().contains(index))
        (*head_.mutable_resource_arg_unique_id())[place] = old_.resource_arg_unique_id().at(index);
      if (!has_shapes) continue;
      tf::AttrValue known;
      if (const AttrValue* shape = argument->attr("shape")) shape->ToProto(&known);
      *shapes.mutable_list()->add_shape() =
          is_same ? old_shapes->second.list().shape(index) : known.shape();
    }
    if (has_shapes && !body_.arguments.empty()) {
      (*head_.mutable_attr())["_input_shapes"] = std::move(shapes);
    } else {
      head_.mutable_attr()->erase("_input_shapes");
    }
  }

  void DeclareResults() {
    auto& declarations = *head_.mutable_signature()->mutable_output_arg();
    declarations.Clear();
    head_.clear_ret();
    for (const Node* result : body_.results) {
      Declare(*result, old_.signature().output_arg(), declarations);
      (*head_.mutable_ret())[declarations.rbegin()->name()] = Spelled(result->input(0));
    }
  }

  // Each goes by the name of its node, as TensorFlow's own do.
  void DeclareEffects() {
    head_.mutable_signature()->clear_control_output();
    head_.clear_control_ret();
    absl::btree_map<std::string, std::string> targets;
    for (const Link& effect : body_.effects->controls()) {
      if (body_.Computes(*effect.node)) targets[NameOf(*effect.node)] = NameOf(*effect.node);
    }
    for (const auto& [name, target] : targets) head_.mutable_signature()->add_control_output(name);
    head_.mutable_control_ret()->insert(targets.begin(), targets.end());
  }

  const tf::FunctionDef& old_;
  tf::FunctionDef head_;
  const Body& body_;
  const Library& library_;
  absl::flat_hash_map<const Node*, std::vector<NamedOutput>> outputs_;
};

}  // namespace

Rope WriteFunctionDef(const Function& function, const Module& module) {
  return function.is_edited ? FunctionWriter(function, module).Write() : Rope(function.def);
}

}  // namespace graphfold
