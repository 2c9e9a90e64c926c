#include "passes/transforms/saved_objects/object_graph.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

// A path serves only in messages, and a chain of objects would make it as long as the model.
constexpr size_t kLongestPath = 200;

std::vector<int> ReferencesOf(const tf::SavedObject& object) {
  std::vector<int> ids;
  for (const ObjectEdge& edge : object.children()) ids.push_back(edge.node_id());
  for (const ObjectEdge& edge : object.dependencies()) ids.push_back(edge.node_id());
  for (const auto& [name, saveable] : object.saveable_objects())
    ids.insert(ids.end(), {saveable.save_function(), saveable.restore_function()});
  return ids;
}

}  // namespace

std::string Listed(std::vector<std::string> names) {
  constexpr size_t kMostNames = 8;
  const size_t count = names.size();
  names.resize(std::min(count, kMostNames));
  if (count > kMostNames) names.push_back(absl::StrCat(count - kMostNames, " more"));
  if (count < 2) return absl::StrJoin(names, "");
  return absl::StrCat(absl::StrJoin(names.begin(), names.end() - 1, ", "), " and ", names.back());
}

absl::Status CheckReferences(const tf::SavedObjectGraph& objects) {
  const auto is_object = [&](int id) { return id >= 0 && id < objects.nodes_size(); };
  const auto is_trace = [&](const std::string& name) {
    return objects.concrete_functions().contains(name);
  };
  bool is_sound = is_object(0) && objects.nodes(0).has_user_object();
  for (const tf::SavedObject& object : objects.nodes()) {
    is_sound &= std::ranges::all_of(ReferencesOf(object), is_object);
    is_sound &= std::ranges::all_of(TracesOf(object), is_trace);
  }
  for (const auto& [name, trace] : objects.concrete_functions())
    is_sound &= std::ranges::all_of(trace.bound_inputs(), is_object);
  return is_sound ? absl::OkStatus() : ObjectsCannotStay("its object graph is of no known form");
}

std::vector<std::string> TracesOf(const tf::SavedObject& object) {
  if (object.has_bare_concrete_function())
    return {object.bare_concrete_function().concrete_function_name()};
  const auto& names = object.function().concrete_functions();
  return {names.begin(), names.end()};
}

ObjectIds ObjectsNeededBy(std::vector<int> roots, const tf::SavedObjectGraph& objects) {
  ObjectIds needed;
  while (!roots.empty()) {
    const int id = roots.back();
    roots.pop_back();
    const bool is_new = needed.insert(id).second;
    if (!is_new) continue;
    std::ranges::copy(ReferencesOf(objects.nodes(id)), std::back_inserter(roots));
    for (const std::string& trace : TracesOf(objects.nodes(id))) {
      std::ranges::copy(objects.concrete_functions().at(trace).bound_inputs(),
                        std::back_inserter(roots));
    }
  }
  return needed;
}

ObjectIds ObjectsOfResources(const tf::SavedObjectGraph& objects) {
  std::vector<int> resources;
  for (int id = 0; id < objects.nodes_size(); ++id) {
    if (objects.nodes(id).has_resource()) resources.push_back(id);
  }
  return ObjectsNeededBy(std::move(resources), objects);
}

std::vector<std::string> PathsOf(const tf::SavedObjectGraph& objects,
                                 absl::FunctionRef<bool(const ObjectEdge&)> follows) {
  std::vector<std::string> paths(objects.nodes_size());
  for (std::deque<int> pending = {0}; !pending.empty(); pending.pop_front()) {
    const int parent = pending.front();
    for (const ObjectEdge& edge : objects.nodes(parent).children()) {
      std::string& path = paths[edge.node_id()];
      if (edge.node_id() == 0 || !path.empty() || edge.local_name().empty() || !follows(edge))
        continue;
      const std::string whole =
          absl::StrCat(paths[parent], parent == 0 ? "" : ".", edge.local_name());
      path = std::string(Utf8Prefix(whole, kLongestPath));
      pending.push_back(edge.node_id());
    }
  }
  return paths;
}

bool IsVariableList(absl::string_view attribute) {
  return attribute == "variables" || attribute == "trainable_variables" ||
         attribute == "non_trainable_variables" || attribute == "_all_variables";
}

void SetIdentifier(absl::string_view identifier, tf::SavedObject& object) {
  tf::SavedUserObject& user_object = *object.mutable_user_object();
  user_object.Clear();
  user_object.set_identifier(std::string(identifier));
  user_object.mutable_version()->set_producer(1);
  user_object.mutable_version()->set_min_consumer(1);
}

bool IsContainer(const tf::SavedObject& object) {
  const std::string& identifier = object.user_object().identifier();
  return absl::StartsWith(identifier, "trackable_") || identifier == "signature_map";
}

void RemoveChildren(tf::SavedObject& parent, absl::FunctionRef<bool(const ObjectEdge&)> goes) {
  auto& children = *parent.mutable_children();
  const auto end = std::remove_if(children.begin(), children.end(), goes);
  if (end == children.end()) return;
  children.erase(end, children.end());
  if (!parent.has_user_object() || IsContainer(parent)) return;
  // The class that would be revived from it, such as a Keras model, expects all its attributes.
  SetIdentifier(kPlainObject, parent);
  parent.clear_registered_name();
  parent.clear_serialized_user_proto();
  parent.clear_dependencies();
}

absl::StatusOr<std::vector<tf::TrackableObjectGraph::TrackableObject>> CheckpointRecordsOf(
    const tf::SavedObjectGraph& objects, const Checkpoint* checkpoint) {
  std::vector<tf::TrackableObjectGraph::TrackableObject> records(objects.nodes_size());
  if (checkpoint == nullptr || !checkpoint->Has(kObjectGraphKey)) return records;
  const absl::StatusOr<StoredTensor> stored = checkpoint->Read(kObjectGraphKey, "");
  const std::vector<std::string> strings =
      stored.ok() ? stored->Strings() : std::vector<std::string>();
  tf::TrackableObjectGraph saved;
  if (strings.size() != 1 || !saved.ParseFromString(strings.front()))
    return ObjectsCannotStay("the object graph in its checkpoint is damaged");
  ObjectIds matched;
  for (std::deque<std::pair<int, int>> pending = {{0, 0}}; !pending.empty(); pending.pop_front()) {
    const auto [id, saved_id] = pending.front();
    if (saved_id < 0 || saved_id >= saved.nodes_size()) continue;
    const bool is_new = matched.insert(id).second;
    if (!is_new) continue;
    const auto& record = saved.nodes(saved_id);
    *records[id].mutable_attributes() = record.attributes();
    absl::flat_hash_map<absl::string_view, int> children;
    for (const ObjectEdge& edge : record.children()) children[edge.local_name()] = edge.node_id();
    for (const ObjectEdge& edge : objects.nodes(id).children()) {
      if (children.contains(edge.local_name()))
        pending.emplace_back(edge.node_id(), children[edge.local_name()]);
    }
  }
  return records;
}

}  // namespace graphfold
