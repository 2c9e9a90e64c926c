#include "passes/io/graph_def/graph_def.h"

#include <string>
#include <utility>
#include <vector>

#include "graphfold/tf/graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/graph_def/function_writer.h"
#include "passes/io/graph_def/node_def.h"
#include "passes/ir/tensor_name.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

using tf::FunctionDefLibrary;
using tf::GraphDef;

absl::Status Damaged() { return InvalidArgument("it is cut short or damaged"); }

// Empty if the function is damaged.
std::string FunctionName(absl::string_view function_def) {
  google::protobuf::Arena arena;
  auto& function = *google::protobuf::Arena::CreateMessage<tf::FunctionDef>(&arena);
  if (!function.ParseFromArray(function_def.data(), static_cast<int>(function_def.size())))
    return "";
  return function.signature().name();
}

absl::Status ReadLibrary(const SharedBytes& bytes, Library& library) {
  WireReader reader(bytes.view());
  while (reader.Next()) {
    if (reader.IsBytes(FunctionDefLibrary::kFunctionFieldNumber)) {
      std::string name = FunctionName(reader.bytes());
      if (name.empty()) return InvalidArgument("a function is damaged or has no name");
      library.Put({std::move(name), bytes.Share(reader.bytes())});
      continue;
    }
    FunctionDefLibrary field;
    if (!field.ParseFromString(std::string(reader.field()))) return Damaged();
    for (const tf::GradientDef& entry : field.gradient()) {
      library.gradients.push_back(
          {entry.function_name(), entry.gradient_func(), bytes.Share(reader.field())});
    }
    for (const tf::RegisteredGradient& entry : field.registered_gradients()) {
      library.gradients.push_back(
          {entry.registered_op_type(), entry.gradient_func(), bytes.Share(reader.field())});
    }
    if (field.gradient().empty() && field.registered_gradients().empty()) {
      absl::StrAppend(&library.other_fields, reader.field());
    }
  }
  return reader.ok() ? absl::OkStatus() : Damaged();
}

using Sources = absl::InlinedVector<Value, 8>;

// Stops short at the first of `inputs` that is not in the graph.
Sources Resolve(absl::Span<const absl::string_view> inputs, const Graph& graph) {
  Sources sources;
  for (const absl::string_view input : inputs) {
    const TensorName name = ParseTensorName(input);
    const Node* source = graph.Find(name.node);
    if (source == nullptr) break;
    sources.push_back(source->output(name.port));
  }
  return sources;
}

void Connect(const Node& node, const Sources& sources, Graph& graph) {
  for (const Value source : sources) {
    if (source.port == TensorName::kControlPort) {
      graph.ConnectControl(node, *source.node);
    } else {
      graph.Connect(node, source);
    }
  }
}

absl::Status ReadNodes(const SharedBytes& bytes, absl::Span<const absl::string_view> node_defs,
                       const Resources& resources, Graph& graph) {
  GF_RETURN_IF_ERROR(resources.claim_nodes(node_defs.size()));
  graph.Reserve(node_defs.size());
  // Most nodes follow their inputs, and are connected while those are in the cache.
  std::vector<std::pair<const Node*, std::vector<absl::string_view>>> before_their_inputs;
  NodeDefReader reader(bytes);
  StoredNode stored;
  for (const absl::string_view node_def : node_defs) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    GF_RETURN_IF_ERROR(reader.Read(node_def, stored));
    Attrs attrs(std::make_move_iterator(stored.attrs.begin()),
                std::make_move_iterator(stored.attrs.end()));
    const Node* node = graph.Add(stored.name, graph.OpNamed(stored.op), stored.device,
                                 std::move(attrs), graph.Keep(stored.other_fields));
    if (node == nullptr) return InvalidArgument("two nodes have the name ", Quoted(stored.name));
    if (const Sources sources = Resolve(stored.inputs, graph);
        sources.size() == stored.inputs.size()) {
      Connect(*node, sources, graph);
    } else {
      before_their_inputs.emplace_back(node, stored.inputs);
    }
  }
  for (const auto& [node, inputs] : before_their_inputs) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    const Sources sources = Resolve(inputs, graph);
    if (sources.size() < inputs.size()) {
      return InvalidArgument("node ", Quoted(node->name()), " has the input ",
                             Quoted(inputs[sources.size()]), ", which is not in the graph");
    }
    Connect(*node, sources, graph);
  }
  return absl::OkStatus();
}

Rope WriteLibrary(const Module& module) {
  const Library& library = module.library;
  Rope out;
  for (const Function* function : library.functions()) {
    AppendField(FunctionDefLibrary::kFunctionFieldNumber, WriteFunctionDef(*function, module), out);
  }
  for (const Gradient& gradient : library.gradients) out.Append(gradient.field);
  out.AppendCopy(library.other_fields);
  return out;
}

}  // namespace

absl::StatusOr<Module> ReadGraphDef(const SharedBytes& bytes, const Resources& resources) {
  if (bytes.size() > kLargestMessage) return PastLimit("the graph is past protobuf's 2 GiB");
  Module module{Graph(resources)};
  Graph& graph = module.graph;
  graph.Keep(bytes);
  std::vector<absl::string_view> node_defs;
  WireReader reader(bytes.view());
  while (reader.Next()) {
    if (reader.IsBytes(GraphDef::kNodeFieldNumber)) {
      node_defs.push_back(reader.bytes());
      if (node_defs.size() > resources.limits.max_nodes) {
        return PastLimit("the graph has more than ", resources.limits.max_nodes, " nodes");
      }
    } else if (reader.IsBytes(GraphDef::kLibraryFieldNumber)) {
      GF_RETURN_IF_ERROR(ReadLibrary(bytes.Share(reader.bytes()), module.library));
    } else {
      absl::StrAppend(&module.other_fields, reader.field());
    }
  }
  GraphDef rest;
  if (!reader.ok() || !rest.ParseFromString(module.other_fields)) return Damaged();
  graph.producer_version = rest.versions().producer();
  GF_RETURN_IF_ERROR(ReadNodes(bytes, node_defs, resources, graph));
  return module;
}

absl::StatusOr<Rope> WriteGraphDef(const Module& module) {
  Rope out;
  for (const Node* node : module.graph.Nodes()) {
    AppendNodeDef(*node, out, module.graph.meter());
    if (out.size() > kLargestMessage) return PastLimit("the result would be past protobuf's 2 GiB");
  }
  if (const Rope library = WriteLibrary(module); library.size() > 0) {
    AppendField(GraphDef::kLibraryFieldNumber, library, out);
  }
  out.AppendCopy(module.other_fields);
  if (out.size() > kLargestMessage) {
    return PastLimit("the result would take ", out.size(), " bytes, past protobuf's 2 GiB");
  }
  return out;
}

}  // namespace graphfold
