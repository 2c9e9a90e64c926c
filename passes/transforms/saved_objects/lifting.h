#pragma once

#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "graphfold/tf/object_graph.pb.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/saved_objects/function_edits.h"
#include "passes/transforms/saved_objects/object_graph.h"

// Passes do their best in the main graph, where shapes and the values of variables are at hand. So
// each function that stays is lifted into it as a call, and outlined again after the last pass.
namespace graphfold {

// One call in the main graph, which stands for all traces that would compute the same.
struct Entry {
  // A requested node keeps its name, whatever becomes of it.
  std::string call;
  Function* core;
  // Placeholders.
  NodeList inputs;
  // The outputs of the call that a trace returns.
  absl::btree_set<int> ports;
};

// What it takes to make a traced function again, as a call of its entry.
struct Shell {
  Function* trace;
  size_t entry;
  // The arguments that callers pass, without those that were set to a constant.
  std::vector<Parameter> parameters;
  // For each input of the entry, the index of the parameter that it gets.
  std::vector<int> parameter_of_input;
  // For each result, the output of the entry's call that it is.
  std::vector<int> ports;
  // For each result, the attribute that notes its shape, if there is one.
  std::vector<Attrs> result_shapes;
};

// The node of the main graph by which a session calls a signature.
struct SignatureCall {
  std::string name;
  size_t shell;
  std::vector<Value> inputs;
  Attrs shapes;
};

struct LiftedObjects {
  // Without what only training needs.
  tf::SavedObjectGraph objects;
  // By object.
  std::vector<tf::TrackableObjectGraph::TrackableObject> checkpoint_records;
  // What any function of the original captured.
  ObjectIds once_captured;

  std::vector<Entry> entries;
  std::vector<Shell> shells;
  std::vector<SignatureCall> signature_calls;
  // The value in the main graph that stands for each captured object.
  absl::btree_map<int, Value> captures;
  // The argument by which a function gets each object that a lifted trace captures.
  absl::btree_map<int, Parameter> capture_parameters;
  // The placeholders that lifting added.
  NodeList stand_ins;
};

// For a model with an object graph, whose ends are bound. With `only_signatures`, the user chose
// among its signatures. Fails by ObjectsCannotStay(), and may have edited the graph by then.
absl::Status LiftMethods(bool only_signatures, PassContext& context, LiftedObjects& lifted);

}  // namespace graphfold
