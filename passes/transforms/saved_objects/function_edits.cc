#include "passes/transforms/saved_objects/function_edits.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/io/graph_def/function_signature.h"
#include "passes/ir/shape_proto.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

constexpr char kInputShapes[] = "_input_shapes";

// Copies of a function share its head, so an edit takes one of its own.
tf::FunctionDef& EditHead(Function& function) {
  const auto head = std::make_shared<tf::FunctionDef>(HeadOf(function));
  function.head = head;
  return *head;
}

// Null unless `head` lists a shape for each of its arguments.
const tf::AttrValue::ListValue* InputShapesOf(const tf::FunctionDef& head) {
  const auto shapes = head.attr().find(kInputShapes);
  if (shapes == head.attr().end()) return nullptr;
  const tf::AttrValue::ListValue& list = shapes->second.list();
  return list.shape_size() == head.signature().input_arg_size() ? &list : nullptr;
}

// Arguments and results share their names with one another, and arguments with nodes too.
class EndNames {
 public:
  EndNames(const tf::OpDef& signature, const Graph& graph) : graph_(graph) {
    for (const tf::OpDef::ArgDef& arg : signature.input_arg()) taken_.insert(arg.name());
    for (const tf::OpDef::ArgDef& arg : signature.output_arg()) taken_.insert(arg.name());
  }

  std::string Take(const std::string& wanted) {
    std::string name = wanted;
    while (taken_.contains(name) || graph_.Find(name) != nullptr)
      name = absl::StrCat(wanted, "_", ++last_number_);
    taken_.insert(name);
    return name;
  }

 private:
  const Graph& graph_;
  absl::flat_hash_set<std::string> taken_;
  int last_number_ = 0;
};

Attrs EndAttrs(DType dtype, int index) {
  return {{"T", AttrValue::Type(dtype)}, {"index", AttrValue::Int(index)}};
}

std::vector<DType> TypesOf(const google::protobuf::RepeatedPtrField<tf::OpDef::ArgDef>& args) {
  std::vector<DType> dtypes;
  for (const tf::OpDef::ArgDef& arg : args) dtypes.push_back(static_cast<DType>(arg.type()));
  return dtypes;
}

}  // namespace

Parameter Parameter::OfTensor(std::string name, DType dtype, const PartialShape& shape) {
  Parameter parameter = {.shape = shape};
  parameter.def.set_name(std::move(name));
  parameter.def.set_type(static_cast<tf::DataType>(dtype));
  return parameter;
}

Parameter Parameter::OfVariable(std::string name, DType dtype, const PartialShape& shape) {
  Parameter parameter = OfTensor(std::move(name), DType::kResource, Shape());
  auto& contents = *parameter.def.add_handle_data();
  contents.set_dtype(static_cast<tf::DataType>(dtype));
  *contents.mutable_shape() = ShapeProto(shape);
  return parameter;
}

Parameter ParameterOf(Function& function, int index) {
  const tf::FunctionDef& head = HeadOf(function);
  Parameter parameter = {head.signature().input_arg(index)};
  if (const auto* shapes = InputShapesOf(head))
    parameter.shape = ShapeFromProto(shapes->shape(index));
  if (head.arg_attr().contains(index)) parameter.attrs = head.arg_attr().at(index);
  return parameter;
}

Function& AddFunction(absl::string_view name, Module& module, const tf::FunctionDef& head) {
  std::string free(name);
  for (int number = 1; module.library.Find(free) != nullptr; ++number)
    free = absl::StrCat(name, "_", number);
  const auto empty_head = std::make_shared<tf::FunctionDef>();
  *empty_head->mutable_attr() = head.attr();
  (*empty_head->mutable_attr())[kInputShapes].mutable_list()->Clear();
  auto body = std::make_unique<Body>(Body{module.graph.EmptySibling()});
  Graph& graph = body->graph;
  body->effects = graph.Add("effects_RetVal", graph.OpNamed(NameOf(Op::kNoOp)), {}, {});
  graph.MarkRequested(body->effects->output());
  return module.library.Put({.name = std::move(free),
                             .is_copy = true,
                             .is_edited = true,
                             .head = empty_head,
                             .body = std::move(body)});
}

void EditGraphOf(Function* function, Module& module, absl::FunctionRef<void(Rewriter&)> edit) {
  Rewriter rewriter(function == nullptr ? module.graph : (*function->body)->graph,
                    /*keep_diffs=*/false);
  rewriter.Begin("lay_out");
  edit(rewriter);
  rewriter.Finish();
  if (function == nullptr) return;
  function->is_edited = true;
  function->summary.reset();
}

std::vector<Value> AppendArguments(Function& function, absl::Span<const Parameter> parameters,
                                   Rewriter& rewriter) {
  Body& body = **function.body;
  tf::FunctionDef& head = EditHead(function);
  const bool lists_shapes = InputShapesOf(head) != nullptr;
  EndNames names(head.signature(), body.graph);
  std::vector<Value> values;
  for (const Parameter& parameter : parameters) {
    const int index = head.signature().input_arg_size();
    tf::OpDef::ArgDef& def = *head.mutable_signature()->add_input_arg();
    def = parameter.def;
    def.set_name(names.Take(def.name()));
    if (parameter.attrs.attr_size() > 0) (*head.mutable_arg_attr())[index] = parameter.attrs;
    if (lists_shapes)
      *head.mutable_attr()->at(kInputShapes).mutable_list()->add_shape() =
          ShapeProto(parameter.shape);
    const Node& argument =
        rewriter.Add(def.name(), {Op::k_Arg, {}, EndAttrs(static_cast<DType>(def.type()), index)});
    body.graph.MarkFed(argument);
    body.arguments.push_back(&argument);
    values.push_back(argument.output());
  }
  return values;
}

void AppendResults(Function& function, absl::Span<const Value> values,
                   absl::Span<const DType> dtypes, Rewriter& rewriter) {
  Body& body = **function.body;
  tf::OpDef& signature = *EditHead(function).mutable_signature();
  EndNames names(signature, body.graph);
  for (size_t i = 0; i < values.size(); ++i) {
    const int index = signature.output_arg_size();
    tf::OpDef::ArgDef& def = *signature.add_output_arg();
    def.set_name(names.Take("output"));
    def.set_type(static_cast<tf::DataType>(dtypes[i]));
    const Node& result = rewriter.Add(def.name() + "_RetVal",
                                      {Op::k_Retval, {values[i]}, EndAttrs(dtypes[i], index)});
    body.graph.MarkRequested(result.output());
    body.results.push_back(&result);
  }
}

void DeclareEffects(Function& function, Rewriter& rewriter) {
  const Body& body = **function.body;
  bool is_stateful = false;
  for (const Node* node : body.graph.Nodes()) {
    if (!body.Computes(*node) || !node->has_side_effects()) continue;
    is_stateful = true;
    if (WritesState(node->def())) rewriter.AddControl(*body.effects, *node);
  }
  if (is_stateful) EditHead(function).mutable_signature()->set_is_stateful(true);
}

std::vector<DType> ResultTypesOf(Function& function) {
  return TypesOf(HeadOf(function).signature().output_arg());
}

Operation CallOf(Function& callee, std::vector<Value> arguments) {
  const tf::OpDef& signature = HeadOf(callee).signature();
  tf::AttrValue name;
  name.mutable_func()->set_name(callee.name);
  Operation call = {signature.is_stateful() ? Op::kStatefulPartitionedCall : Op::kPartitionedCall,
                    std::move(arguments),
                    {{"Tin", AttrValue::Types(TypesOf(signature.input_arg()))},
                     {"Tout", AttrValue::Types(ResultTypesOf(callee))},
                     {"f", AttrValue::FromProto(name).value()}}};
  if (HasFlag(callee, "_XlaMustCompile"))
    call.attrs.push_back({"_XlaMustCompile", AttrValue::Bool(true)});
  return call;
}

}  // namespace graphfold
