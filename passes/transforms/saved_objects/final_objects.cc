#include "passes/transforms/saved_objects/final_objects.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/shape_proto.h"

namespace graphfold {
namespace {

using Record = tf::TrackableObjectGraph::TrackableObject;

Record RecordOfVariable(const std::string& key) {
  Record record;
  Record::SerializedTensor& attribute = *record.add_attributes();
  attribute.set_name("VARIABLE_VALUE");
  attribute.set_checkpoint_key(key);
  return record;
}

void AddChild(tf::SavedObject& parent, std::string name, int id) {
  ObjectEdge& edge = *parent.add_children();
  edge.set_local_name(std::move(name));
  edge.set_node_id(id);
}

bool IsPublic(const ObjectEdge& edge) {
  return !absl::StartsWith(edge.local_name(), "_") && !IsVariableList(edge.local_name());
}

class ObjectWriter {
 public:
  ObjectWriter(LiftedObjects lifted, Model& model)
      : lifted_(std::move(lifted)),
        objects_(lifted_.objects),
        records_(lifted_.checkpoint_records),
        model_(model) {}

  absl::Status Run(const WeightVariables& weights, std::vector<std::string>& notes) && {
    const int first_weight = objects_.nodes_size();
    AddWeights(weights);
    ObjectIds captured = ObjectsOfResources(objects_);
    for (const std::string& name : model_.library.exported) {
      const auto& ids = objects_.concrete_functions().at(name).bound_inputs();
      captured.insert(ids.begin(), ids.end());
    }
    const std::vector<std::string> gone = RemoveVariablesBut(captured);
    if (!gone.empty()) {
      notes.push_back(
          absl::StrCat("The result has no attribute for a variable that is frozen or "
                       "that only training used: ",
                       Listed(gone), "."));
    }
    AttachOrphans(captured);
    const ObjectIds kept = ObjectsNeededBy({0}, objects_);
    for (const int id : kept) {
      if (id < first_weight) GF_RETURN_IF_ERROR(CarryContents(id));
    }
    Store(kept);
    return absl::OkStatus();
  }

 private:
  void AddWeights(const WeightVariables& weights) {
    const int first = objects_.nodes_size();
    for (const SavedResource& weight : weights.variables) {
      tf::SavedVariable& variable = *objects_.add_nodes()->mutable_variable();
      variable.set_name(std::string(weight.node->name()));
      variable.set_dtype(static_cast<tf::DataType>(weight.tensors.front().dtype()));
      *variable.mutable_shape() = ShapeProto(weight.tensors.front().shape());
      records_.push_back(RecordOfVariable(weight.keys.front()));
    }
    for (const std::string& name : model_.library.exported) {
      const auto taken = weights.taken_by.find(model_.library.Find(name));
      if (taken == weights.taken_by.end()) continue;
      tf::SavedConcreteFunction& trace = objects_.mutable_concrete_functions()->at(name);
      for (const size_t index : taken->second)
        trace.add_bound_inputs(first + static_cast<int>(index));
    }
  }

  // A variable that no function ever used, such as a tokenizer's setting, is there to be read.
  // Returns the names of those that go and that a user might miss.
  std::vector<std::string> RemoveVariablesBut(const ObjectIds& captured) {
    const std::vector<std::string> paths = PathsOf(objects_, IsPublic);
    std::vector<std::string> names;
    ObjectIds gone;
    for (int id = 0; id < objects_.nodes_size(); ++id) {
      const bool is_setting = !paths[id].empty() && !lifted_.once_captured.contains(id) &&
                              records_[id].attributes_size() == 1;
      if (!objects_.nodes(id).has_variable() || captured.contains(id) || is_setting) continue;
      gone.insert(id);
      if (!paths[id].empty()) names.push_back(Quoted(paths[id]));
    }
    for (tf::SavedObject& object : *objects_.mutable_nodes())
      RemoveChildren(object, [&](const ObjectEdge& edge) { return gone.contains(edge.node_id()); });
    // Python would fill the gaps in a list with None.
    for (const tf::SavedObject& object : objects_.nodes()) {
      for (const ObjectEdge& edge : object.children()) {
        tf::SavedObject& list = *objects_.mutable_nodes(edge.node_id());
        if (!IsVariableList(edge.local_name()) || list.user_object().identifier() != kListObject)
          continue;
        for (int i = 0; i < list.children_size(); ++i)
          list.mutable_children(i)->set_local_name(absl::StrCat(i));
      }
    }
    return names;
  }

  // Only what an attribute leads to is restored, and can be saved again.
  void AttachOrphans(const ObjectIds& captured) {
    const std::vector<std::string> paths =
        PathsOf(objects_, [](const ObjectEdge&) { return true; });
    tf::SavedObject list;
    SetIdentifier(kListObject, list);
    for (const int id : captured) {
      const tf::SavedObject& object = objects_.nodes(id);
      const bool holds_state = object.has_variable() || object.has_resource() || object.has_asset();
      if (holds_state && paths[id].empty()) AddChild(list, absl::StrCat(list.children_size()), id);
    }
    if (list.children_size() == 0) return;
    AddChild(*objects_.mutable_nodes(0), std::string(kCapturesAttribute), objects_.nodes_size());
    *objects_.add_nodes() = std::move(list);
    records_.emplace_back();
  }

  // Puts the tensors of the object `id` into the result's checkpoint.
  absl::Status CarryContents(int id) {
    const tf::SavedObject& object = objects_.nodes(id);
    const SavedValues& values = model_.saved->values;
    if (object.has_constant()) {
      const Node* node = model_.graph.Find(object.constant().operation());
      if (node == nullptr || node->op() != Op::kConst)
        return ObjectsCannotStay("the passes changed a constant that its tables need");
    }
    if (object.has_variable() && lifted_.captures.contains(id)) {
      const Node& node = *lifted_.captures.at(id).node;
      if (node.erased() || !values.Has(node))
        return ObjectsCannotStay("its variable ", Quoted(object.variable().name()),
                                 " has no saved value");
      records_[id] = RecordOfVariable(values.KeysOf(node).front());
      objects_.mutable_nodes(id)
          ->mutable_variable()
          ->clear_experimental_distributed_variable_components();
      return absl::OkStatus();
    }
    if (!object.has_variable() && !object.has_resource()) records_[id].clear_attributes();
    for (const Record::SerializedTensor& attribute : records_[id].attributes()) {
      // The keys and the values of a table are two tensors under one attribute.
      for (const std::string& key :
           values.checkpoint()->KeysStartingWith(attribute.checkpoint_key())) {
        if (model_.checkpoint.tensors.contains(key)) continue;
        const absl::StatusOr<StoredTensor> tensor = values.checkpoint()->Read(key, "");
        if (absl::IsInvalidArgument(tensor.status()))
          return ObjectsCannotStay(tensor.status().message());
        GF_RETURN_IF_ERROR(tensor.status());
        model_.checkpoint.tensors.emplace(key, *tensor);
      }
    }
    return absl::OkStatus();
  }

  // Both graphs get the objects `kept`, under the same new indices.
  void Store(const ObjectIds& kept) {
    absl::flat_hash_map<int, int> index_of;
    for (const int id : kept) index_of.emplace(id, index_of.size());
    tf::SavedObjectGraph& stored = *model_.meta->mutable_object_graph_def();
    tf::TrackableObjectGraph checkpoint;
    for (const int id : kept) {
      tf::SavedObject& object = *stored.add_nodes();
      object = objects_.nodes(id);
      for (auto* edges : {object.mutable_children(), object.mutable_dependencies()}) {
        for (ObjectEdge& edge : *edges) edge.set_node_id(index_of.at(edge.node_id()));
      }
      for (auto& [name, saveable] : *object.mutable_saveable_objects()) {
        saveable.set_save_function(index_of.at(saveable.save_function()));
        saveable.set_restore_function(index_of.at(saveable.restore_function()));
      }
      for (const std::string& name : TracesOf(object)) {
        tf::SavedConcreteFunction& trace = (*stored.mutable_concrete_functions())[name];
        trace = objects_.concrete_functions().at(name);
        for (int& captured : *trace.mutable_bound_inputs()) captured = index_of.at(captured);
      }
      Record& record = *checkpoint.add_nodes();
      record = records_[id];
      *record.mutable_children() = object.children();
    }
    model_.checkpoint.object_graph = checkpoint.SerializeAsString();
  }

  LiftedObjects lifted_;
  tf::SavedObjectGraph& objects_;
  std::vector<Record>& records_;
  Model& model_;
};

}  // namespace

absl::Status StoreObjects(LiftedObjects lifted, const WeightVariables& weights, Model& model,
                          std::vector<std::string>& notes) {
  return ObjectWriter(std::move(lifted), model).Run(weights, notes);
}

}  // namespace graphfold
