// BuildGraph() of graph_def.h.

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/support/graph_def.h"
#include "tests/support/graph_text.h"
#include "tests/support/naive_ops.h"

namespace graphfold::test {
namespace {

// The attributes that TensorFlow requires. `$1` is the type of input 1, `#1` the number
// of inputs less 1, and `*1` the types of the inputs from 1 on. Other ops get `T=$0`.
constexpr std::pair<const char*, const char*> kRequiredAttributes[] = {
    {"Const Placeholder NoOp VariableV2 VarHandleOp LogicalAnd LogicalOr LogicalNot LoopCond "
     "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars",
     ""},
    {"PlaceholderWithDefault", "dtype=$0 shape=shape[*]"},
    {"Conv2D DepthwiseConv2dNative", "T=$0 strides=[1,1,1,1] padding=VALID"},
    {"Conv3D", "T=$0 strides=[1,1,1,1,1] padding=VALID"},
    {"Conv2DBackpropInput", "T=$1 strides=[1,1,1,1] padding=VALID"},
    {"Conv3DBackpropInputV2", "T=$1 strides=[1,1,1,1,1] padding=VALID"},
    {"MaxPool AvgPool", "T=$0 ksize=[1,2,2,1] strides=[1,1,1,1] padding=VALID"},
    {"FusedBatchNormV2 FusedBatchNormV3", "T=$0 U=$1"},
    {"BatchNormWithGlobalNormalization",
     "T=$0 variance_epsilon=0.001 scale_after_normalization=true"},
    {"Cast", "SrcT=$0"},
    {"Concat", "T=$1 N=#1"},
    {"ConcatV2", "T=$0 N=#1 Tidx=$-1"},
    {"Pack AddN Einsum Merge RefMerge ShapeN", "T=$0 N=#0"},
    {"Split Select SelectV2 Fill", "T=$1"},
    {"Reshape", "T=$0 Tshape=$1"},
    {"Transpose", "T=$0 Tperm=$1"},
    {"Slice StridedSlice", "T=$0 Index=$1"},
    {"Sum Mean Prod Max Min", "T=$0 Tidx=$1"},
    {"All Any", "Tidx=$1"},
    {"Range", "Tidx=$0"},
    {"GatherV2", "Tparams=$0 Tindices=$1 Taxis=$2"},
    {"OneHot", "T=$2 TI=$0"},
    {"RandomUniform", "T=$0 dtype=f32"},
    {"Enter", "T=$0 frame_name=loop"},
    {"IdentityN While StatelessWhile", "T=*0"},
    {"Assert", "T=*1"},
    {"ReadVariableOp", "dtype=f32"},
    {"AssignVariableOp AssignSubVariableOp AssignAddVariableOp", "dtype=$1"},
    {"PartitionedCall StatefulPartitionedCall", "Tin=*0"},
    {"If StatelessIf", "Tcond=$0 Tin=*1"},
    {"Case StatelessCase", "Tin=*1"},
};

std::string ListText(const std::vector<Type>& types) {
  std::vector<std::string> names;
  names.reserve(types.size());
  for (const Type type : types) names.push_back(TypeName(type));
  return "[" + absl::StrJoin(names, ",") + "]";
}

std::string Expand(const std::string& value, const std::vector<Type>& inputs) {
  if (!absl::StrContains("$#*", value[0])) return value;
  const int n = std::stoi(value.substr(1));
  const int count = static_cast<int>(inputs.size());
  if (value[0] == '#') return absl::StrCat(count - n);
  if (value[0] == '*') return ListText({inputs.begin() + std::min(n, count), inputs.end()});
  return n < count && count > 0 ? TypeName(inputs[n < 0 ? count + n : n]) : "none";
}

std::pair<std::string, int> SplitPort(const std::string& tensor) {
  const size_t colon = tensor.find(':');
  if (colon == std::string::npos) return {tensor, 0};
  return {tensor.substr(0, colon), std::atoi(tensor.c_str() + colon + 1)};
}

// Builds the main graph or the body of one function.
class Builder {
 public:
  using Nodes = google::protobuf::RepeatedPtrField<tf::NodeDef>;

  Builder(TestGraph& graph, Nodes& nodes) : graph_(graph), nodes_(nodes) {}

  void AddArgument(const std::string& name, Type type) { arguments_[name] = type; }

  void Add(const NodeText& text) {
    tf::NodeDef node;
    node.set_name(text.name);
    node.set_op(text.op);
    node.set_device(text.device.value_or(""));
    std::vector<Type> types;
    for (const std::string& input : text.inputs) {
      const std::string name = absl::StrCat(text.name, "/arg", types.size());
      if (!IsLiteral(input)) {
        node.add_input(input);
      } else if (text.op == "Const") {
        SetValue(ParseLiteral(input, kF32, text.name).array, node);
        continue;
      } else {
        AddConstant(name, ParseLiteral(input, FloatType(text), name).array, node.device());
        node.add_input(name);
      }
      if (input[0] != '^') types.push_back(TypeOf(node.input(node.input_size() - 1)));
    }
    SetAttributes(text, types, node);
    built_[text.name] = &(*nodes_.Add() = std::move(node));
  }

  // A node that is defined further down counts as f32.
  Type TypeOf(const std::string& tensor) const {
    if (arguments_.contains(tensor)) return arguments_.at(tensor);
    const auto [name, port] = SplitPort(tensor);
    if (!built_.contains(name)) return kF32;
    const tf::NodeDef& node = *built_.at(name);
    if (const tf::FunctionDef* function = FindFunction(library(), node.op())) {
      const auto& results = function->signature().output_arg();
      return port < results.size() ? static_cast<Type>(results[port].type()) : kF32;
    }
    if (IsOneOf(node.op(), kPredicateOps) || node.op() == "LoopCond") return kBool;
    if (node.op() == "VarHandleOp") return kResource;
    if (node.op() == "Dequantize") return kF32;
    if (node.op() == "Merge" && port == 1) return kI32;
    if (node.op().starts_with("FusedBatchNorm") && port > 0) return kF32;
    if (IsOneOf(node.op(), "Shape ShapeN Size Rank") && !node.attr().contains("out_type")) {
      return kI32;
    }
    for (const char* key : {"Tout", "DstT", "out_type", "dtype", "Tparams", "T", "Tidx"}) {
      if (!node.attr().contains(key)) continue;
      const tf::AttrValue& value = node.attr().at(key);
      if (port < value.list().type_size()) return static_cast<Type>(value.list().type(port));
      if (value.has_type()) return static_cast<Type>(value.type());
    }
    return kF32;
  }

  // `tensor` as a function's body spells it: "node:output:0".
  std::string InFunction(const std::string& tensor) const {
    const auto [name, port] = SplitPort(tensor);
    if (!built_.contains(name) || std::count(tensor.begin(), tensor.end(), ':') == 2) return tensor;
    const std::vector<std::string> outputs = OutputNames(built_.at(name)->op(), library());
    return outputs.size() == 1 ? absl::StrCat(name, ":", outputs[0], ":", port)
                               : absl::StrCat(name, ":", outputs.at(port), ":0");
  }

 private:
  const tf::FunctionDefLibrary& library() const { return graph_.def.library(); }

  Type FloatType(const NodeText& text) const {
    if (IsOneOf(text.op, "FusedBatchNormV2 FusedBatchNormV3")) return kF32;
    for (const std::string& input : text.inputs) {
      if (input[0] == '^') continue;
      const Type type =
          IsLiteral(input) ? ParseLiteral(input, kBool, "").array.type : TypeOf(input);
      if (IsFloat(type)) return type;
    }
    return kF32;
  }

  static void SetValue(const Array& value, tf::NodeDef& node) {
    (*node.mutable_attr())["dtype"].set_type(static_cast<tf::DataType>(value.type));
    *(*node.mutable_attr())["value"].mutable_tensor() = Encode(value);
  }

  void AddConstant(const std::string& name, const Array& value, const std::string& device) {
    tf::NodeDef& node = *nodes_.Add();
    node.set_name(name);
    node.set_op("Const");
    node.set_device(device);
    SetValue(value, node);
    built_[name] = &node;
  }

  void SetAttributes(const NodeText& text, const std::vector<Type>& types, tf::NodeDef& node) {
    std::string required = FindFunction(library(), text.op) != nullptr ? "" : "T=$0";
    for (const auto& [ops, attributes] : kRequiredAttributes) {
      if (IsOneOf(text.op, ops)) required = attributes;
    }
    std::map<std::string, std::string> values;
    for (const absl::string_view word : absl::StrSplit(required, ' ', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> pair = absl::StrSplit(word, '=');
      values[pair.first] = Expand(pair.second, types);
    }
    for (const auto& [key, value] : text.attributes) {
      values[key] = value;
      if (IsOneOf(key, "f then_branch branches")) values["Tout"] = ResultTypes(value);
    }
    for (const auto& [key, value] : values) {
      if (key == "sample") {
        graph_.samples[text.name] = Decode(Encode(ParseLiteral(value, kF32, text.name).array));
      } else if (value != "none") {
        (*node.mutable_attr())[key] = ParseAttrValue(key, value);
      }
    }
  }

  // Of "&f", or of the first in "[&f, &g]".
  std::string ResultTypes(const std::string& functions) const {
    const std::string first = functions[0] == '[' ? ParseList(functions).at(0) : functions;
    const tf::FunctionDef* function = FindFunction(library(), first.substr(1));
    if (function == nullptr) return "[f32]";
    std::vector<Type> types;
    for (const auto& result : function->signature().output_arg()) {
      types.push_back(static_cast<Type>(result.type()));
    }
    return ListText(types);
  }

  TestGraph& graph_;
  Nodes& nodes_;
  std::map<std::string, const tf::NodeDef*> built_;
  std::map<std::string, Type> arguments_;
};

tf::FunctionDef BuildFunction(const FunctionText& text, TestGraph& graph) {
  tf::FunctionDef function;
  tf::OpDef& signature = *function.mutable_signature();
  signature.set_name(text.name);
  Builder builder(graph, *function.mutable_node_def());
  for (const auto& [name, type] : text.arguments) {
    tf::OpDef::ArgDef& argument = *signature.add_input_arg();
    argument.set_name(name);
    argument.set_type(static_cast<tf::DataType>(type));
    builder.AddArgument(name, type);
  }
  for (const NodeText& node : text.nodes) builder.Add(node);
  for (tf::NodeDef& node : *function.mutable_node_def()) {
    for (std::string& input : *node.mutable_input()) input = builder.InFunction(input);
  }
  for (const std::string& result : text.results) {
    if (result[0] == '^') {
      signature.add_control_output(result.substr(1));
      signature.set_is_stateful(true);
      (*function.mutable_control_ret())[result.substr(1)] = result.substr(1);
    } else {
      tf::OpDef::ArgDef& output = *signature.add_output_arg();
      output.set_name(absl::StrCat("out", signature.output_arg_size() - 1));
      output.set_type(static_cast<tf::DataType>(builder.TypeOf(result)));
      (*function.mutable_ret())[output.name()] = builder.InFunction(result);
    }
  }
  for (const auto& [key, value] : text.attributes) {
    (*function.mutable_attr())[key] = ParseAttrValue(key, value);
  }
  return function;
}

}  // namespace

TestGraph BuildGraph(const std::string& text) {
  const GraphText parsed = ParseGraphText(text);
  TestGraph graph;
  graph.def.mutable_versions()->set_producer(27);
  for (const FunctionText& function : parsed.functions) {
    tf::FunctionDef built = BuildFunction(function, graph);
    *graph.def.mutable_library()->add_function() = std::move(built);
  }
  Builder builder(graph, *graph.def.mutable_node());
  for (const NodeText& node : parsed.nodes) {
    builder.Add(node);
    if (node.feed) graph.feeds.push_back(node.name);
    graph.fetches.insert(graph.fetches.end(), node.fetches.begin(), node.fetches.end());
  }
  return graph;
}

}  // namespace graphfold::test
