#include "passes/transforms/saved_objects/inference_objects.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/io/graph_def/function_summary.h"
#include "passes/transforms/freeze/handle_tracker.h"
#include "passes/transforms/saved_objects/forwarding.h"
#include "passes/transforms/saved_objects/object_graph.h"

namespace graphfold {
namespace {

// The place of `training` among the positional arguments; negative if it is none of them.
int PlaceOfTrainingFlag(const tf::FunctionSpec& spec) {
  for (const tf::PairValue& field : spec.fullargspec().named_tuple_value().values()) {
    if (field.key() != "args") continue;
    const auto& names = field.value().list_value().values();
    const auto flag = std::ranges::find(names, "training", &tf::StructuredValue::string_value);
    if (flag != names.end())
      return static_cast<int>(flag - names.begin()) - (spec.is_method() ? 1 : 0);
  }
  return -1;
}

bool HasTrainingFlagSet(const tf::SavedConcreteFunction& trace, const tf::FunctionSpec& spec) {
  const auto& arguments = trace.canonicalized_input_signature().tuple_value().values();
  if (arguments.size() != 2) return false;
  const auto& positional = arguments[0].tuple_value().values();
  const auto& keywords = arguments[1].dict_value().fields();
  const int place = PlaceOfTrainingFlag(spec);
  if (place >= 0 && place < positional.size()) return positional[place].bool_value();
  return keywords.contains("training") && keywords.at("training").bool_value();
}

// TensorFlow makes every op of a backward pass in a scope with this word.
bool ComputesGradients(const std::string& function, const Model& model) {
  const auto is_gradient = [](const StoredNode& node) {
    return absl::StrContains(node.name, "gradient");
  };
  return std::ranges::any_of(
      FunctionsReachedFrom(model.library, {}, {function}), [&](Function* each) {
        return std::ranges::any_of(ReadFunctionNodes(*each).value_or(std::vector<StoredNode>()),
                                   is_gradient);
      });
}

bool IsOfKeras(absl::string_view identifier) { return absl::StartsWith(identifier, "_tf_keras_"); }

// What Keras saves only in order to load a model as one of its own again.
bool IsBookkeeping(absl::string_view attribute) {
  return attribute == "keras_api" || attribute == "call_and_return_all_conditional_losses" ||
         attribute == "call_and_return_conditional_losses" ||
         attribute == "_default_save_signature" || attribute == kCapturesAttribute ||
         absl::StartsWith(attribute, "layer-") ||
         absl::StartsWith(attribute, "layer_with_weights-");
}

class Selector {
 public:
  Selector(tf::SavedObjectGraph& objects, const Model& model, bool only_signatures,
           const Resources& resources)
      : objects_(objects),
        model_(model),
        only_signatures_(only_signatures),
        max_nesting_(resources.limits.max_nesting),
        tracker_(&model, max_nesting_) {}

  std::vector<std::string> Run() && {
    for (tf::SavedObject& object : *objects_.mutable_nodes()) DropBookkeeping(object);
    ChooseSignatures();
    const std::vector<std::string> paths =
        PathsOf(objects_, [](const ObjectEdge&) { return true; });
    const ObjectIds of_resources = ObjectsOfResources(objects_);
    const ObjectIds parts_of_models = PartsOfKerasModels();
    const auto stays = [&](int id) {
      return of_resources.contains(id) || signatures_.contains(id) ||
             (!IsForTraining(id) && !IsFoldedLayer(id, parts_of_models));
    };
    const std::vector<std::string> kept_paths =
        PathsOf(objects_, [&](const ObjectEdge& edge) { return stays(edge.node_id()); });
    ObjectIds gone;
    for (int id = 1; id < objects_.nodes_size(); ++id) {
      if (of_resources.contains(id) || signatures_.contains(id)) continue;
      if (kept_paths[id].empty() || !KeepTraces(id, paths[id])) gone.insert(id);
    }
    for (int id = 0; id < objects_.nodes_size(); ++id) {
      if (gone.contains(id)) continue;
      RemoveChildren(*objects_.mutable_nodes(id), [&](const ObjectEdge& edge) {
        if (!gone.contains(edge.node_id())) return false;
        const std::string& path = paths[edge.node_id()];
        if (path == "__call__" || !absl::StartsWith(path, "_")) left_out_.push_back(Quoted(path));
        return true;
      });
    }
    return std::move(left_out_);
  }

 private:
  void DropBookkeeping(tf::SavedObject& object) {
    object.clear_slot_variables();
    // The saver of the result restores each variable by itself.
    if (object.has_user_object()) object.clear_saveable_objects();
    // A function lists its traces or its captures again, as its children and dependencies.
    if (object.has_function() || object.has_bare_concrete_function()) {
      object.clear_children();
      object.clear_dependencies();
    }
    RemoveChildren(object, [&object](const ObjectEdge& edge) {
      return !IsContainer(object) && IsBookkeeping(edge.local_name());
    });
    for (const ObjectEdge& edge : object.children()) {
      tf::SavedObject& child = *objects_.mutable_nodes(edge.node_id());
      if (edge.local_name() == "regularization_losses" && &child != &object) child.clear_children();
      if (edge.local_name() == "optimizer") optimizers_.insert(edge.node_id());
    }
  }

  void ChooseSignatures() {
    for (const ObjectEdge& attribute : objects_.nodes(0).children()) {
      if (attribute.local_name() != "signatures" || attribute.node_id() == 0) continue;
      RemoveChildren(*objects_.mutable_nodes(attribute.node_id()), [&](const ObjectEdge& edge) {
        return !model_.meta->signature_def().contains(edge.local_name());
      });
    }
    for (const auto& [key, id] : SignatureObjects(objects_)) {
      signatures_.insert(id);
      for (const std::string& trace : TracesOf(objects_.nodes(id))) {
        const auto& captures = objects_.concrete_functions().at(trace).bound_inputs();
        captured_by_signatures_.insert(captures.begin(), captures.end());
        signature_cores_.insert(CoreOf(trace));
      }
    }
  }

  const Function* CoreOf(const std::string& trace) const {
    Function* function = model_.library.Find(trace);
    return function == nullptr ? nullptr : ForwardingOf(*function, model_, max_nesting_).core;
  }

  ObjectIds PartsOfKerasModels() const {
    ObjectIds parts;
    for (int id = 0; id < objects_.nodes_size(); ++id) {
      if (!IsOfKeras(identifiers_[id])) continue;
      for (const ObjectEdge& edge : objects_.nodes(id).children()) parts.insert(edge.node_id());
    }
    return parts;
  }

  bool IsForTraining(int id) const {
    const std::string& identifier = identifiers_[id];
    return optimizers_.contains(id) || identifier == "optimizer" ||
           identifier == "_tf_keras_metric";
  }

  // To call a layer by itself, the result would have to hold its weights unfolded as well.
  bool IsFoldedLayer(int id, const ObjectIds& parts_of_models) const {
    const std::string& identifier = identifiers_[id];
    if (!IsOfKeras(identifier) || !absl::EndsWith(identifier, "_layer")) return false;
    return parts_of_models.contains(id) ||
           std::ranges::any_of(objects_.nodes(id).children(), [&](const ObjectEdge& edge) {
             return IsVariableList(edge.local_name()) &&
                    objects_.nodes(edge.node_id()).children_size() > 0;
           });
  }

  // Drops the traces of the object `id` that cannot stay. False if that was all that it had.
  bool KeepTraces(int id, const std::string& path) {
    tf::SavedObject& object = *objects_.mutable_nodes(id);
    const tf::FunctionSpec& spec = object.has_function()
                                       ? object.function().function_spec()
                                       : object.bare_concrete_function().function_spec();
    std::vector<std::string> traces = TracesOf(object);
    const auto goes = [&](const std::string& trace) { return !MayStay(trace, spec); };
    if (std::erase_if(traces, goes) == 0) return true;
    if (traces.empty()) return false;
    object.mutable_function()->mutable_concrete_functions()->Assign(traces.begin(), traces.end());
    left_out_.push_back(Quoted(path) + (PlaceOfTrainingFlag(spec) < 0 ? " for some arguments"
                                                                      : " in training mode"));
    return true;
  }

  bool MayStay(const std::string& name, const tf::FunctionSpec& spec) {
    const tf::SavedConcreteFunction& trace = objects_.concrete_functions().at(name);
    if (HasTrainingFlagSet(trace, spec)) return false;
    if (signature_cores_.contains(CoreOf(name))) return true;
    const std::vector<const tf::SavedVariable*> written = VariablesWrittenBy(name);
    if (only_signatures_) {
      return written.empty() && std::ranges::all_of(trace.bound_inputs(), [&](int id) {
               return captured_by_signatures_.contains(id);
             });
    }
    const auto is_moving_average = [](const tf::SavedVariable* variable) {
      return absl::StrContains(variable->name(), "moving_");
    };
    return written.empty() ||
           (std::ranges::none_of(written, is_moving_average) && !ComputesGradients(name, model_));
  }

  std::vector<const tf::SavedVariable*> VariablesWrittenBy(const std::string& name) {
    const auto& captures = objects_.concrete_functions().at(name).bound_inputs();
    Function* function = model_.library.Find(name);
    const Body* body = function == nullptr ? nullptr : BodyOf(*function, model_);
    if (body == nullptr || std::ssize(body->arguments) < captures.size()) return {};
    std::vector<const tf::SavedVariable*> written;
    size_t index = body->arguments.size() - captures.size();
    for (const int id : captures) {
      const tf::SavedObject& object = objects_.nodes(id);
      const auto dtype = static_cast<DType>(object.variable().dtype());
      if (object.has_variable() && !tracker_.OfArgument(*body, index, dtype).obstacle.empty())
        written.push_back(&object.variable());
      ++index;
    }
    return written;
  }

  static std::vector<std::string> IdentifiersOf(const tf::SavedObjectGraph& objects) {
    std::vector<std::string> identifiers;
    for (const tf::SavedObject& object : objects.nodes())
      identifiers.push_back(object.user_object().identifier());
    return identifiers;
  }

  tf::SavedObjectGraph& objects_;
  const Model& model_;
  const bool only_signatures_;
  const int max_nesting_;
  // As they came, since an object that loses a child becomes a plain one.
  const std::vector<std::string> identifiers_ = IdentifiersOf(objects_);
  HandleTracker tracker_;
  ObjectIds optimizers_;
  ObjectIds signatures_;
  ObjectIds captured_by_signatures_;
  absl::flat_hash_set<const Function*> signature_cores_;
  std::vector<std::string> left_out_;
};

}  // namespace

std::vector<std::string> KeepOnlyInference(tf::SavedObjectGraph& objects, const Model& model,
                                           bool only_signatures, const Resources& resources) {
  return Selector(objects, model, only_signatures, resources).Run();
}

std::vector<std::pair<std::string, int>> SignatureObjects(const tf::SavedObjectGraph& objects) {
  std::vector<std::pair<std::string, int>> signatures;
  for (const ObjectEdge& attribute : objects.nodes(0).children()) {
    if (attribute.local_name() != "signatures") continue;
    for (const ObjectEdge& edge : objects.nodes(attribute.node_id()).children())
      signatures.emplace_back(edge.local_name(), edge.node_id());
  }
  std::ranges::sort(signatures);
  return signatures;
}

}  // namespace graphfold
