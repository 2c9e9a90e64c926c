#pragma once

#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graphfold/tf/object_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/io/checkpoint/checkpoint.h"

// The object graph is what tf.saved_model.load makes Python objects of. An object is known by its
// index, and the first is the root.
namespace graphfold {

using ObjectIds = absl::btree_set<int>;
using ObjectEdge = tf::TrackableObjectGraph::TrackableObject::ObjectReference;

// The attribute of the root that holds what functions capture and no other attribute leads to.
inline constexpr absl::string_view kCapturesAttribute = "_graphfold_captures";

// The error that says why a result must do without its objects. The pieces make a clause.
template <typename... Pieces>
absl::Status ObjectsCannotStay(const Pieces&... pieces) {
  return absl::FailedPreconditionError(absl::StrCat(pieces...));
}

// "a, b and c" for a note, which names only the first few of many.
std::string Listed(std::vector<std::string> names);

// Fails unless each index and each name of a trace in `objects` leads somewhere.
absl::Status CheckReferences(const tf::SavedObjectGraph& objects);

// The names of the library's functions that `object` calls: one for each kind of arguments that it
// was traced with. None if it is no function.
std::vector<std::string> TracesOf(const tf::SavedObject& object);

// `roots`, and all that must be loaded with them.
ObjectIds ObjectsNeededBy(std::vector<int> roots, const tf::SavedObjectGraph& objects);

// The tables and other resources, with all that creates, fills and restores them.
ObjectIds ObjectsOfResources(const tf::SavedObjectGraph& objects);

// By object, its shortest path from the root, as in "encoder.kernel". It is empty for the root, and
// for an object that the edges for which `follows` holds do not reach.
std::vector<std::string> PathsOf(const tf::SavedObjectGraph& objects,
                                 absl::FunctionRef<bool(const ObjectEdge&)> follows);

// Whether an attribute of this name is one of the lists in which Keras collects its variables.
bool IsVariableList(absl::string_view attribute);

// Whether `object` is a list, a dictionary or the signatures, whose children are no attributes.
bool IsContainer(const tf::SavedObject& object);

// Removes the children of `parent` for which `goes` holds.
void RemoveChildren(tf::SavedObject& parent, absl::FunctionRef<bool(const ObjectEdge&)> goes);

// By object, what the checkpoint has on record for it. As in TensorFlow, they match by their paths.
absl::StatusOr<std::vector<tf::TrackableObjectGraph::TrackableObject>> CheckpointRecordsOf(
    const tf::SavedObjectGraph& objects, const Checkpoint* checkpoint);

// Makes a user object of one of the kinds that every loader knows.
void SetIdentifier(absl::string_view identifier, tf::SavedObject& object);
inline constexpr absl::string_view kPlainObject = "_generic_user_object";
inline constexpr absl::string_view kListObject = "trackable_list_wrapper";

}  // namespace graphfold
