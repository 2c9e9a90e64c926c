#include "passes/transforms/saved_objects/shells.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "passes/io/graph_def/function_signature.h"
#include "passes/io/graph_def/function_summary.h"

namespace graphfold {
namespace {

Function& AddShell(const Shell& shell, const OutlinedEntry& outlined, const LiftedObjects& lifted,
                   Module& module) {
  Function& function = AddFunction(shell.trace->name, module, HeadOf(*shell.trace));
  EditGraphOf(&function, module, [&](Rewriter& rewriter) {
    std::vector<Parameter> parameters = shell.parameters;
    for (const int id : outlined.captures) parameters.push_back(lifted.capture_parameters.at(id));
    const std::vector<Value> arguments = AppendArguments(function, parameters, rewriter);
    std::vector<Value> passed;
    for (const int index : shell.parameter_of_input) passed.push_back(arguments[index]);
    passed.insert(passed.end(), arguments.begin() + std::ssize(shell.parameters), arguments.end());
    const Node& call = rewriter.Add("Call", CallOf(*outlined.function, std::move(passed)));

    const absl::btree_set<int>& ports = lifted.entries[shell.entry].ports;
    const std::vector<DType> dtypes = ResultTypesOf(*shell.trace);
    std::vector<Value> results;
    for (size_t i = 0; i < dtypes.size(); ++i) {
      const auto port = static_cast<int>(std::distance(ports.begin(), ports.find(shell.ports[i])));
      Operation result = Typed(Op::kIdentity, dtypes[i], {call.output(port)});
      result.attrs.insert(result.attrs.end(), shell.result_shapes[i].begin(),
                          shell.result_shapes[i].end());
      results.push_back(rewriter.Add("Identity", std::move(result)).output());
    }
    AppendResults(function, results, dtypes, rewriter);
    DeclareEffects(function, rewriter);
  });
  return function;
}

// Leaves the nodes of the signatures without inputs, and erases all else that lifting brought.
absl::Status ClearLiftedNodes(const LiftedObjects& lifted, absl::Span<const SavedResource> state,
                              Model& model) {
  const Graph& graph = model.graph;
  absl::flat_hash_set<const Node*> brought(lifted.stand_ins.begin(), lifted.stand_ins.end());
  for (const Entry& entry : lifted.entries) brought.insert(graph.Find(entry.call));
  NodeList roots = PinnedNodes(graph);
  std::erase_if(roots, [&](const Node* node) { return brought.contains(node); });
  for (const SavedResource& resource : state) roots.push_back(resource.node);
  // A variable that has no saved value is set by the model itself.
  for (const auto& [id, value] : lifted.captures) {
    if (!value.node->erased() && HasTrait(*value.node, kIsVariable)) roots.push_back(value.node);
  }
  for (const SignatureCall& call : lifted.signature_calls) {
    const auto is_erased = [](Value input) { return input.node->erased(); };
    if (graph.Find(call.name) == nullptr || std::ranges::any_of(call.inputs, is_erased))
      return ObjectsCannotStay("the passes removed or renamed the ends of its signatures");
  }
  EditGraphOf(nullptr, model, [&](Rewriter& rewriter) {
    for (const SignatureCall& call : lifted.signature_calls) {
      const Node& node = *graph.Find(call.name);
      rewriter.Redefine(node, {Op::kNoOp});
      rewriter.RemoveAttr(node, "_class");
      rewriter.ClearControls(node);
      rewriter.SetDevice(node, "");
    }
    const std::vector<bool> needed = Ancestry(graph, std::move(roots));
    NodeList unneeded = graph.Nodes();
    std::erase_if(unneeded, [&](const Node* node) { return needed[node->id()]; });
    rewriter.Erase(unneeded);
  });
  return absl::OkStatus();
}

void RenameTraces(const absl::flat_hash_map<std::string, std::string>& names,
                  tf::SavedObjectGraph& objects) {
  const auto rename = [&](std::string& name) {
    if (names.contains(name)) name = names.at(name);
  };
  for (tf::SavedObject& object : *objects.mutable_nodes()) {
    if (object.has_function())
      std::ranges::for_each(*object.mutable_function()->mutable_concrete_functions(), rename);
    if (object.has_bare_concrete_function())
      rename(*object.mutable_bare_concrete_function()->mutable_concrete_function_name());
  }
}

}  // namespace

absl::StatusOr<std::vector<Function*>> RebuildShells(absl::Span<const OutlinedEntry> outlined,
                                                     absl::Span<const SavedResource> state,
                                                     LiftedObjects& lifted, Model& model) {
  GF_RETURN_IF_ERROR(ClearLiftedNodes(lifted, state, model));
  std::vector<std::string>& exported = model.library.exported;
  const std::vector<std::string> kept_as_they_are = exported;
  // This frees the names of the traces, but for one that its outlined entry still calls.
  for (const OutlinedEntry& entry : outlined) exported.push_back(entry.function->name);
  DropUnreachableFunctions(model);
  exported = kept_as_they_are;

  std::vector<Function*> functions;
  absl::flat_hash_map<std::string, std::string> new_names;
  auto& traces = *lifted.objects.mutable_concrete_functions();
  const auto old_traces = traces;
  for (const Shell& shell : lifted.shells) {
    const OutlinedEntry& entry = outlined[shell.entry];
    Function& function = AddShell(shell, entry, lifted, model);
    functions.push_back(&function);
    exported.push_back(function.name);
    new_names[shell.trace->name] = function.name;
    tf::SavedConcreteFunction& trace = traces[function.name];
    trace = old_traces.at(shell.trace->name);
    trace.mutable_bound_inputs()->Assign(entry.captures.begin(), entry.captures.end());
  }
  RenameTraces(new_names, lifted.objects);

  EditGraphOf(nullptr, model, [&](Rewriter& rewriter) {
    for (const SignatureCall& call : lifted.signature_calls) {
      std::vector<Value> inputs = call.inputs;
      for (const int id : outlined[lifted.shells[call.shell].entry].captures)
        inputs.push_back(lifted.captures.at(id));
      Operation operation = CallOf(*functions[call.shell], std::move(inputs));
      operation.attrs.insert(operation.attrs.end(), call.shapes.begin(), call.shapes.end());
      rewriter.Redefine(*model.graph.Find(call.name), std::move(operation));
    }
    rewriter.SortNodes();
  });
  return functions;
}

}  // namespace graphfold
