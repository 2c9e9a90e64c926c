#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graphfold/tf/object_graph.pb.h"
#include "passes/base/resources.h"
#include "passes/ir/model.h"

namespace graphfold {

// Takes out of `objects` what only training needs, and the signatures that `model` no longer has.
// With `only_signatures`, a method also goes if it needs state that those do not, or writes any.
// Returns the names of what a user might miss.
std::vector<std::string> KeepOnlyInference(tf::SavedObjectGraph& objects, const Model& model,
                                           bool only_signatures, const Resources& resources);

// The key and the object of each signature, in the order of the keys.
std::vector<std::pair<std::string, int>> SignatureObjects(const tf::SavedObjectGraph& objects);

}  // namespace graphfold
