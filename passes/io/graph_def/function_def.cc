#include "passes/io/graph_def/function_def.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/graph_def/function_signature.h"
#include "passes/ir/verifier.h"
#include "passes/ir/wire.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

absl::Status Unresolved(absl::string_view input) {
  return InvalidArgument("the input ", Quoted(input), " cannot be resolved");
}

// Inside a function an input is "argument", "node:output" or "^node", and the first two may end
// in ":index".
class BodyReader {
 public:
  BodyReader(Function& function, absl::Span<const Attr> call_attrs, const Module& module)
      : head_(HeadOf(function)),
        binding_(head_.signature(), call_attrs),
        library_(module.library),
        body_{module.graph.EmptySibling()} {}

  absl::StatusOr<Body> Read(std::vector<StoredNode> stored) && {
    Graph& graph = body_.graph;
    graph.meter().Charge(stored.size() * kBytesPerNode);
    const tf::OpDef& signature = head_.signature();
    graph.Reserve(stored.size() + signature.input_arg_size() + signature.output_arg_size() + 1);
    arguments_.reserve(signature.input_arg_size());
    for (StoredNode& node : stored) GF_RETURN_IF_ERROR(AddNode(node));
    const NodeList nodes = graph.Nodes();
    GF_RETURN_IF_ERROR(AddArguments());
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (const absl::string_view input : stored[i].inputs)
        GF_RETURN_IF_ERROR(Connect(*nodes[i], input));
    }
    GF_RETURN_IF_ERROR(AddResults());
    GF_RETURN_IF_ERROR(AddEffects(nodes));
    GF_RETURN_IF_ERROR(Verify(graph));
    return std::move(body_);
  }

 private:
  using Values = absl::InlinedVector<Value, 1>;

  absl::Status AddNode(StoredNode& node) {
    for (Attr& attr : node.attrs) {
      GF_ASSIGN_OR_RETURN(attr.value, binding_.Substituted(attr.value));
    }
    Graph& graph = body_.graph;
    const Node* added = graph.Add(node.name, graph.OpNamed(node.op), node.device,
                                  std::move(node.attrs), graph.Keep(node.other_fields));
    if (added == nullptr || !body_.Computes(*added))
      return InvalidArgument("the node ", Quoted(node.name), " cannot be in a function");
    return absl::OkStatus();
  }

  // Adds a node that the FunctionDef does not list.
  const Node& AddImplied(absl::string_view name, Op op, Attrs attrs = {}) {
    Graph& graph = body_.graph;
    graph.meter().Charge(kBytesPerNode);
    std::string free(name);
    while (graph.Find(free) != nullptr) free = absl::StrCat(name, "_", ++last_suffix_);
    return *graph.Add(graph.Keep(free), graph.OpNamed(NameOf(op)), {}, std::move(attrs));
  }

  const Node& AddEnd(absl::string_view name, Op op, DType dtype, NodeList& ends) {
    const Node& end = AddImplied(
        name, op, {{"T", AttrValue::Type(dtype)}, {"index", AttrValue::Int(std::ssize(ends))}});
    ends.push_back(&end);
    return end;
  }

  absl::Status AddArguments() {
    for (const tf::OpDef::ArgDef& arg : head_.signature().input_arg()) {
      GF_ASSIGN_OR_RETURN(const std::vector<DType> types, binding_.TypesOf(arg));
      Values& values = arguments_[arg.name()];
      for (const DType dtype : types) {
        const Node& argument = AddEnd(arg.name(), Op::k_Arg, dtype, body_.arguments);
        body_.graph.MarkFed(argument);
        values.push_back(argument.output());
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddResults() {
    for (const tf::OpDef::ArgDef& arg : head_.signature().output_arg()) {
      GF_ASSIGN_OR_RETURN(const std::vector<DType> types, binding_.TypesOf(arg));
      const auto source = head_.ret().find(arg.name());
      if (source == head_.ret().end()) return Unresolved(arg.name());
      GF_ASSIGN_OR_RETURN(const Values values, Resolve(source->second));
      if (values.size() != types.size()) return Unresolved(source->second);
      for (size_t i = 0; i < types.size(); ++i) {
        const Node& result = AddEnd(arg.name() + "_RetVal", Op::k_Retval, types[i], body_.results);
        body_.graph.Connect(result, values[i]);
        body_.graph.MarkRequested(result.output());
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddEffects(const NodeList& nodes) {
    NodeList effects;
    for (const auto& [name, target] : head_.control_ret()) {
      const Node* node = body_.graph.Find(target);
      if (node == nullptr) return Unresolved(target);
      if (body_.Computes(*node)) effects.push_back(node);
    }
    // A map has no order.
    std::ranges::sort(effects, {}, &Node::id);
    // A function's side effects all happen, listed or not.
    const auto has_effect = [](const Node* node) {
      return node->def().stateful && WritesState(node->def());
    };
    std::ranges::copy_if(nodes, std::back_inserter(effects), has_effect);
    if (HasTrait(body_.graph, kControlFlow) && std::ranges::any_of(nodes, has_effect))
      return InvalidArgument("an effect under a Switch may not run, and cannot be waited for");
    body_.effects = &AddImplied("effects_RetVal", Op::kNoOp);
    body_.graph.MarkRequested(body_.effects->output());
    for (const Node* effect : effects) body_.graph.ConnectControl(*body_.effects, *effect);
    return absl::OkStatus();
  }

  absl::Status Connect(const Node& node, absl::string_view input) {
    if (absl::ConsumePrefix(&input, "^")) {
      const Node* source = body_.graph.Find(input);
      if (source == nullptr) return Unresolved(input);
      body_.graph.ConnectControl(node, *source);
      return absl::OkStatus();
    }
    GF_ASSIGN_OR_RETURN(const Values values, Resolve(input));
    for (const Value value : values) body_.graph.Connect(node, value);
    return absl::OkStatus();
  }

  absl::StatusOr<Values> Resolve(absl::string_view input) {
    const absl::InlinedVector<absl::string_view, 3> parts = absl::StrSplit(input, ':');
    int index = 0;
    const bool is_indexed = parts.size() > 1 && absl::SimpleAtoi(parts.back(), &index);
    const size_t names = parts.size() - (is_indexed ? 1 : 0);
    if (const auto argument = arguments_.find(parts[0]);
        names == 1 && argument != arguments_.end()) {
      if (!is_indexed) return argument->second;
      if (index < 0 || index >= std::ssize(argument->second)) return Unresolved(input);
      return Values{argument->second[index]};
    }
    const Node* node = body_.graph.Find(parts[0]);
    if (names != 2 || node == nullptr || !body_.Computes(*node)) return Unresolved(input);
    const auto [entry, is_new] = outputs_.try_emplace(node);
    if (is_new) entry->second = NamedOutputsOf(*node, library_);
    const auto output = std::ranges::find(entry->second, parts[1], &NamedOutput::name);
    if (output == entry->second.end() || index < 0 || (is_indexed && index >= output->count))
      return Unresolved(input);
    Values values;
    for (int i = 0; i < (is_indexed ? 1 : output->count); ++i)
      values.push_back(node->output(output->first_port + index + i));
    return values;
  }

  const tf::FunctionDef& head_;
  Binding binding_;
  const Library& library_;
  Body body_;
  absl::flat_hash_map<absl::string_view, Values> arguments_;
  absl::flat_hash_map<const Node*, std::vector<NamedOutput>> outputs_;
  int last_suffix_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<StoredNode>> ReadFunctionNodes(const Function& function) {
  std::vector<StoredNode> nodes;
  NodeDefReader node_reader(function.def);
  for (WireReader reader(function.def.view()); reader.Next();) {
    if (reader.IsBytes(tf::FunctionDef::kNodeDefFieldNumber)) {
      GF_RETURN_IF_ERROR(node_reader.Read(reader.bytes(), nodes.emplace_back()));
    }
  }
  return nodes;
}

std::unique_ptr<Body> Instantiate(Function& function, absl::Span<const Attr> call_attrs,
                                  const Module& module) {
  absl::StatusOr<std::vector<StoredNode>> nodes = ReadFunctionNodes(function);
  if (!nodes.ok()) return nullptr;
  absl::StatusOr<Body> body = BodyReader(function, call_attrs, module).Read(*std::move(nodes));
  return body.ok() ? std::make_unique<Body>(*std::move(body)) : nullptr;
}

Body* BodyOf(Function& function, const Module& module) {
  if (!function.body) {
    const bool is_generic = HeadOf(function).signature().attr_size() > 0;
    function.body = is_generic ? nullptr : Instantiate(function, {}, module);
  }
  return function.body->get();
}

bool HasFlag(Function& function, const char* name) {
  const auto& attrs = HeadOf(function).attr();
  return attrs.contains(name) && attrs.at(name).b();
}

}  // namespace graphfold
