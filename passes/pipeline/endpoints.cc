#include "passes/pipeline/endpoints.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/tensor_name.h"
#include "passes/pipeline/input_shapes.h"
#include "passes/pipeline/pass_runner.h"
#include "passes/transforms/passes.h"

namespace graphfold {
namespace {

// Past any real op. A node may claim millions of outputs.
constexpr int kMostSinkOutputs = 4096;

// Resolves the names in `given` or, if there are none, those in `spelled`, which
// then gets their clean spellings.
absl::StatusOr<std::vector<Value>> Resolve(
    const google::protobuf::RepeatedPtrField<std::string>& given, absl::string_view role,
    const Graph& graph, std::vector<std::string>& spelled) {
  std::vector<std::string> names(given.begin(), given.end());
  std::erase_if(names,
                [](const std::string& name) { return absl::StripAsciiWhitespace(name).empty(); });
  if (names.empty()) names = spelled;
  spelled.clear();
  std::vector<Value> values;
  absl::flat_hash_set<std::string> seen;
  for (const std::string& name : names) {
    GF_ASSIGN_OR_RETURN(const Value value, FindValue(graph, name, role));
    if (!seen.insert(Spell(value)).second) continue;
    values.push_back(value);
    spelled.push_back(Spell(value));
  }
  return values;
}

// The arguments of the pass that carries out `options.constants`.
PassArguments PlaceholdersToSet(const v1::OptimizeOptions& options, const Model& model) {
  PassArguments arguments;
  // A protobuf map has no order.
  for (const auto& [name, text] :
       std::map<std::string, std::string>(options.constants().begin(), options.constants().end())) {
    const bool is_resolved = model.saved != nullptr && model.saved->tensors_to_set.contains(name);
    for (const std::string& tensor :
         is_resolved ? model.saved->tensors_to_set.at(name) : std::vector{name}) {
      arguments.Add("name", tensor);
      arguments.Add("value", text);
    }
  }
  return arguments;
}

}  // namespace

std::vector<Value> Sinks(const Graph& graph) {
  std::vector<Value> sinks;
  for (const Node* node : graph.Nodes()) {
    if (!node->is_sink()) continue;
    // Nobody means the statistics that a batch norm gives besides its result.
    const int count = HasTrait(*node, kBatchNorm) ? 1 : node->output_count().value_or(1);
    for (int port = 0; port < std::clamp(count, 1, kMostSinkOutputs); ++port)
      sinks.push_back(node->output(port));
  }
  return sinks;
}

absl::Status BindEndpoints(const v1::OptimizeOptions& options, bool keeps_methods, Model& model,
                           std::vector<std::string>& notes) {
  Graph& graph = model.graph;
  GF_ASSIGN_OR_RETURN(const std::vector<Value> inputs,
                      Resolve(options.inputs(), "input", graph, model.inputs));
  GF_ASSIGN_OR_RETURN(std::vector<Value> outputs,
                      Resolve(options.outputs(), "output", graph, model.outputs));
  model.inputs_given |= !inputs.empty();
  // The sinks of such a graph are its saver and its training ops.
  if (outputs.empty() && model.saved != nullptr && !keeps_methods) {
    return InvalidArgument(
        "the model has no signature that says what to keep, so list its outputs. A TensorFlow 2 "
        "model has none to list: save it again with signatures=");
  }
  if (outputs.empty() && model.saved == nullptr) {
    outputs = Sinks(graph);
    if (outputs.empty())
      return InvalidArgument("the graph has no sinks, so the outputs must be given");
    for (const Value output : outputs) model.outputs.push_back(Spell(output));
    notes.emplace_back("No outputs were given, so the graph's sinks were taken as the outputs.");
  }
  for (const Value input : inputs) graph.MarkFed(*input.node);
  for (const Value output : outputs) graph.MarkRequested(output);
  return absl::OkStatus();
}

absl::Status SetInputs(const v1::OptimizeOptions& options, const Model& model, PassRunner& runner) {
  if (!options.constants().empty()) {
    const PassDef setter = {"set_placeholders", SetPlaceholders};
    GF_RETURN_IF_ERROR(runner.RunImplied({&setter, PlaceholdersToSet(options, model)}).status());
  }
  if (options.shapes().empty()) return absl::OkStatus();
  const PassDef setter = {"set_shapes", SetShapes};
  GF_ASSIGN_OR_RETURN(PassArguments shapes, ShapesToSet(options, model));
  return runner.RunImplied({&setter, std::move(shapes)}).status();
}

void InferInputs(Model& model) {
  if (model.inputs_given) return;
  Graph& graph = model.graph;
  const std::vector<bool> needed = Ancestry(graph, PinnedNodes(graph));
  for (const Node* node : graph.Nodes()) {
    if (!needed[node->id()] || !HasTrait(*node, kTakesFeed) ||
        node->op() == Op::kPlaceholderWithDefault)
      continue;
    graph.MarkFed(*node);
    model.inputs.emplace_back(node->name());
  }
}

}  // namespace graphfold
