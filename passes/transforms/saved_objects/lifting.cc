#include "passes/transforms/saved_objects/lifting.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/analysis/call_site.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/io/graph_def/function_signature.h"
#include "passes/io/graph_def/function_summary.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/verifier.h"
#include "passes/transforms/saved_objects/forwarding.h"
#include "passes/transforms/saved_objects/inference_objects.h"
#include "passes/transforms/saved_objects/signature_arguments.h"

namespace graphfold {
namespace {

// An attribute may have any name, but a node may not.
std::string AsNodeName(std::string path) {
  std::ranges::replace_if(
      path, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return "method_" + path;
}

Operation Placeholder(const Parameter& parameter) {
  return {Op::kPlaceholder,
          {},
          {{"dtype", AttrValue::Type(static_cast<DType>(parameter.def.type()))},
           {"shape", AttrValue::OfShape(parameter.shape)}}};
}

// Python takes the shapes of a call's results from this attribute.
Attrs NotedShapes(const Node& node) {
  const AttrValue* shapes = node.attr("_output_shapes");
  return shapes == nullptr ? Attrs() : Attrs{{"_output_shapes", *shapes}};
}

std::vector<Attrs> NotedResultShapes(Function& trace, const Module& module) {
  std::vector<Attrs> shapes(ResultTypesOf(trace).size());
  const Body* body = BodyOf(trace, module);
  for (size_t i = 0; body != nullptr && i < shapes.size(); ++i) {
    const Node& source = *body->results[i]->input(0).node;
    if (source.output_count() == 1) shapes[i] = NotedShapes(source);
  }
  return shapes;
}

// Passes take these for identities, which they are only on the way forward.
bool ShapesGradients(Function* function) {
  return std::ranges::any_of(SummaryOf(*function).mentions, [](absl::string_view name) {
    return name == NameOf(Op::kStopGradient) || absl::StartsWith(name, "CustomGradient");
  });
}

bool GivesResultsOf(const Node& call, Function& callee) {
  const std::vector<DType> types = ResultTypesOf(callee);
  if (call.output_count() != std::ssize(types)) return false;
  for (int port = 0; port < std::ssize(types); ++port) {
    if (call.output_type(port) != types[port]) return false;
  }
  return true;
}

class Lifter {
 public:
  Lifter(PassContext& context, LiftedObjects& lifted)
      : context_(context),
        model_(context.model()),
        rewriter_(context.rewriter()),
        lifted_(lifted),
        objects_(lifted.objects) {}

  absl::Status Run() {
    IndexVariables();
    std::vector<std::pair<int, const Node*>> calls;
    for (const auto& [key, id] : SignatureObjects(objects_)) {
      GF_ASSIGN_OR_RETURN(const Node* call, CallOfSignature(key, id));
      if (call != nullptr) calls.emplace_back(id, call);
    }
    const ObjectIds of_resources = ObjectsOfResources(objects_);
    GF_RETURN_IF_ERROR(KeepAsTheyAre(of_resources));
    for (const auto& [id, call] : calls) GF_RETURN_IF_ERROR(LiftSignature(id, *call));
    const std::vector<std::string> paths =
        PathsOf(objects_, [](const ObjectEdge&) { return true; });
    for (const int id : ObjectsNeededBy({0}, objects_)) {
      for (const std::string& trace : TracesOf(objects_.nodes(id))) {
        GF_RETURN_IF_ERROR(context_.CheckLimits());
        const bool is_new = seen_traces_.insert(trace).second;
        if (is_new) GF_RETURN_IF_ERROR(Lift(trace, AsNodeName(paths[id]), nullptr));
      }
    }
    return absl::OkStatus();
  }

 private:
  void IndexVariables() {
    const SavedValues& values = model_.saved->values;
    for (const Node* node : model_.graph.Nodes()) {
      if (node->op() != Op::kVarHandleOp || !values.Has(*node)) continue;
      for (std::string& key : values.KeysOf(*node)) variables_by_key_.emplace(std::move(key), node);
    }
  }

  const google::protobuf::RepeatedField<int>& CapturesOf(const std::string& trace) const {
    return objects_.concrete_functions().at(trace).bound_inputs();
  }

  // Also learns from that call which nodes stand for its captures. Null if the signature has no
  // outputs, so that a session cannot run it.
  absl::StatusOr<const Node*> CallOfSignature(const std::string& key, int id) {
    const absl::Status unfit =
        ObjectsCannotStay("its signature ", Quoted(key), " differs from the object of that name");
    const auto& signatures = model_.meta->signature_def();
    if (!signatures.contains(key)) return unfit;
    if (signatures.at(key).outputs().empty()) return nullptr;
    if (!objects_.nodes(id).has_bare_concrete_function()) return unfit;
    const std::string trace = TracesOf(objects_.nodes(id)).front();
    const Node* call = NodeOfOutputs(signatures.at(key), model_.graph);
    Function* callee = call == nullptr ? nullptr : PlainCallee(*call, model_.library);
    if (callee == nullptr || callee->name != trace || !call->controls().empty() || call->fed() ||
        call->input_count() != HeadOf(*callee).signature().input_arg_size() ||
        !GivesResultsOf(*call, *callee) || call->input_count() < CapturesOf(trace).size()) {
      return unfit;
    }
    int slot = call->input_count() - CapturesOf(trace).size();
    for (const int captured : CapturesOf(trace)) {
      const Value value = call->input(slot++);
      if (objects_.nodes(captured).has_variable() != (value.node->op() == Op::kVarHandleOp))
        return unfit;
      lifted_.captures.emplace(captured, value);
    }
    return call;
  }

  // The functions that make, fill and restore a table have nothing to gain.
  absl::Status KeepAsTheyAre(const ObjectIds& ids) {
    for (const int id : ids) {
      const tf::SavedObject& object = objects_.nodes(id);
      if (!object.registered_saver().empty())
        return ObjectsCannotStay("a custom saver restores one of its resources");
      for (const std::string& trace : TracesOf(object)) {
        if (model_.library.Find(trace) == nullptr) return Lacks(trace);
        const bool is_new = seen_traces_.insert(trace).second;
        if (is_new) model_.library.exported.push_back(trace);
      }
      if (!object.has_constant() && !object.has_variable()) continue;
      GF_ASSIGN_OR_RETURN(const Value value, ValueOf(id, {}));
      if (object.has_constant()) model_.graph.MarkFed(*value.node);
      if (object.has_variable()) model_.graph.MarkRequested(value);
    }
    return absl::OkStatus();
  }

  static absl::Status Lacks(const std::string& trace) {
    return ObjectsCannotStay("its function ", Quoted(trace), " is missing or of no known form");
  }

  const Node& AddStandIn(const std::string& name, const Parameter& parameter) {
    const Node& node = rewriter_.Add(name, Placeholder(parameter));
    model_.graph.MarkFed(node);
    lifted_.stand_ins.push_back(&node);
    return node;
  }

  // Null if the main graph has none.
  const Node* NodeOf(int id, const Parameter& parameter) {
    const tf::SavedObject& object = objects_.nodes(id);
    if (object.has_resource() || object.has_asset()) return &AddStandIn("captured", parameter);
    if (object.has_constant()) {
      const Node* node = model_.graph.Find(object.constant().operation());
      return node != nullptr && node->op() == Op::kConst ? node : nullptr;
    }
    const auto& attributes = lifted_.checkpoint_records[id].attributes();
    if (!object.has_variable() || attributes.size() != 1) return nullptr;
    const auto variable = variables_by_key_.find(attributes[0].checkpoint_key());
    return variable == variables_by_key_.end() ? nullptr : variable->second;
  }

  absl::StatusOr<Value> ValueOf(int id, const Parameter& parameter) {
    if (!lifted_.captures.contains(id)) {
      const Node* node = NodeOf(id, parameter);
      if (node == nullptr) return ObjectsCannotStay("a method captures a value of no known kind");
      lifted_.captures[id] = node->output();
    }
    const Value value = lifted_.captures[id];
    const tf::SavedObject& object = objects_.nodes(id);
    // The result must get it from the loader again, so no pass may look behind it.
    if (!object.has_constant() && !object.has_variable()) model_.graph.MarkFed(*value.node);
    return value;
  }

  absl::Status LiftSignature(int id, const Node& call) {
    const std::string trace = TracesOf(objects_.nodes(id)).front();
    const bool is_new = seen_traces_.insert(trace).second;
    if (!is_new) return ObjectsCannotStay("two of its signatures are one function");
    GF_RETURN_IF_ERROR(Lift(trace, std::string(call.name()), &call));

    const Shell& shell = lifted_.shells.back();
    SignatureCall& made = lifted_.signature_calls.emplace_back(
        SignatureCall{std::string(call.name()), lifted_.shells.size() - 1});
    made.shapes = NotedShapes(call);
    tf::SavedBareConcreteFunction& signature =
        *objects_.mutable_nodes(id)->mutable_bare_concrete_function();
    const auto inputs = call.inputs().first(call.inputs().size() - CapturesOf(trace).size());
    GF_RETURN_IF_ERROR(FitArguments(inputs, model_.graph, signature,
                                    objects_.mutable_concrete_functions()->at(trace)));
    std::ranges::copy_if(inputs, std::back_inserter(made.inputs),
                         [](Value input) { return input.node->op() != Op::kConst; });

    const Node& entry = *model_.graph.Find(lifted_.entries[shell.entry].call);
    Operation results = {
        Op::kIdentityN, {}, {{"T", AttrValue::Types(ResultTypesOf(*shell.trace))}}};
    for (const int port : shell.ports) results.inputs.push_back(entry.output(port));
    rewriter_.Redefine(call, std::move(results));
    return absl::OkStatus();
  }

  // What a trace hands to one argument of its core.
  struct Binding {
    // Null for an input of a method, which has no placeholder yet.
    Value value;
    // The index among the shell's parameters, if callers pass it.
    std::optional<int> parameter;
  };

  // One for each argument of the shell's trace. `call` is null for a method.
  absl::StatusOr<std::vector<Binding>> Bind(const Node* call, Shell& shell) {
    const auto& captures = CapturesOf(shell.trace->name);
    const int input_count = HeadOf(*shell.trace).signature().input_arg_size() - captures.size();
    if (input_count < 0) return Lacks(shell.trace->name);
    std::vector<Binding> bindings;
    for (int index = 0; index < input_count; ++index) {
      Binding& binding =
          bindings.emplace_back(Binding{call == nullptr ? Value() : call->input(index)});
      Parameter parameter = ParameterOf(*shell.trace, index);
      if (const Node* source = binding.value.node) {
        if (source->op() == Op::kConst) continue;
        if (!HasTrait(*source, kTakesFeed) || !source->fed()) return Lacks(shell.trace->name);
        parameter.shape = PlaceholderShape(*source, model_.graph);
      }
      binding.parameter = shell.parameters.size();
      shell.parameters.push_back(std::move(parameter));
    }
    for (const int id : captures) {
      const Parameter parameter = ParameterOf(*shell.trace, static_cast<int>(bindings.size()));
      GF_ASSIGN_OR_RETURN(const Value value, ValueOf(id, parameter));
      bindings.push_back({value});
      lifted_.capture_parameters.emplace(id, parameter);
    }
    return bindings;
  }

  absl::Status Lift(const std::string& trace, const std::string& name, const Node* call) {
    Shell shell = {model_.library.Find(trace)};
    if (shell.trace == nullptr || HeadOf(*shell.trace).signature().attr_size() > 0)
      return Lacks(trace);
    rewriter_.Begin("lift_method", trace);
    GF_ASSIGN_OR_RETURN(const std::vector<Binding> bindings, Bind(call, shell));
    const Forwarding forwarding =
        ForwardingOf(*shell.trace, model_, context_.resources().limits.max_nesting);
    std::vector<Binding> arguments;
    std::string key = forwarding.core->name;
    for (const int index : forwarding.arguments) {
      const Binding& binding = arguments.emplace_back(bindings[index]);
      if (binding.parameter) {
        shell.parameter_of_input.push_back(*binding.parameter);
        const PartialShape& shape = shell.parameters[*binding.parameter].shape;
        absl::StrAppend(&key, "\n", shape ? ShapeText(*shape) : "");
      } else {
        absl::StrAppend(&key, "\n", binding.value.node->id(), ":", binding.value.port);
      }
    }
    const auto [entry, is_new] = entry_by_key_.try_emplace(key, lifted_.entries.size());
    if (is_new) {
      const std::string scope = forwarding.scope.empty() ? "/call" : forwarding.scope;
      GF_RETURN_IF_ERROR(AddEntry(name + scope, *forwarding.core, arguments, shell));
    }
    shell.entry = entry->second;
    shell.ports = forwarding.results;
    shell.result_shapes = NotedResultShapes(*shell.trace, model_);
    Entry& shared = lifted_.entries[shell.entry];
    shared.ports.insert(shell.ports.begin(), shell.ports.end());
    // A call without results is there for its effects.
    for (const int port : shell.ports.empty() ? std::vector{0} : shell.ports)
      model_.graph.MarkRequested(model_.graph.Find(shared.call)->output(port));
    lifted_.shells.push_back(std::move(shell));
    return absl::OkStatus();
  }

  absl::Status AddEntry(const std::string& name, Function& core,
                        absl::Span<const Binding> arguments, const Shell& shell) {
    GF_RETURN_IF_ERROR(context_.CountCopied(arguments.size() + 1));
    Entry& entry = lifted_.entries.emplace_back(Entry{.core = &core});
    std::vector<Value> values;
    for (const Binding& argument : arguments) {
      Value& value = values.emplace_back(argument.value);
      if (value.node == nullptr)
        value = AddStandIn(name + "_input", shell.parameters[*argument.parameter]).output();
      if (argument.parameter) entry.inputs.push_back(value.node);
    }
    const Node& call = rewriter_.Add(name, CallOf(core, std::move(values)));
    entry.call = std::string(call.name());
    return VerifyTypes({&call}).ok() ? absl::OkStatus() : Lacks(core.name);
  }

  PassContext& context_;
  Model& model_;
  Rewriter& rewriter_;
  LiftedObjects& lifted_;
  tf::SavedObjectGraph& objects_;
  absl::flat_hash_map<std::string, const Node*> variables_by_key_;
  absl::flat_hash_map<std::string, size_t> entry_by_key_;
  absl::flat_hash_set<std::string> seen_traces_;
};

}  // namespace

absl::Status LiftMethods(bool only_signatures, PassContext& context, LiftedObjects& lifted) {
  const Model& model = context.model();
  lifted.objects = *model.saved->objects;
  GF_RETURN_IF_ERROR(CheckReferences(lifted.objects));
  GF_ASSIGN_OR_RETURN(lifted.checkpoint_records,
                      CheckpointRecordsOf(lifted.objects, model.saved->values.checkpoint()));
  for (const auto& [name, trace] : lifted.objects.concrete_functions())
    lifted.once_captured.insert(trace.bound_inputs().begin(), trace.bound_inputs().end());
  const std::vector<std::string> left_out =
      KeepOnlyInference(lifted.objects, model, only_signatures, context.resources());
  if (!left_out.empty())
    context.Note(
        absl::StrCat("The result is for inference, and leaves out ", Listed(left_out), "."));
  GF_RETURN_IF_ERROR(Lifter(context, lifted).Run());
  if (lifted.entries.empty()) return ObjectsCannotStay("it has no method for inference");
  std::vector<std::string> cores;
  for (const Entry& entry : lifted.entries) cores.push_back(entry.core->name);
  if (std::ranges::any_of(FunctionsReachedFrom(model.library, {}, cores), ShapesGradients)) {
    context.Note(
        "A gradient that is taken through the result may ignore the model's stop_gradient and "
        "custom gradients.");
  }
  context.findings().has_lifted_methods = lifted.entries.size() > 1;
  return absl::OkStatus();
}

}  // namespace graphfold
