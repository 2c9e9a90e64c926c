#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "passes/transforms/freeze/saver.h"
#include "passes/transforms/saved_objects/lifting.h"
#include "passes/transforms/saved_objects/outlining.h"

namespace graphfold {

// Makes each lifted trace again, as a call of what its entry was outlined to, and has the objects
// and the signatures call that. Of the main graph, only what sessions use and `state` stay.
// Returns the new functions.
absl::StatusOr<std::vector<Function*>> RebuildShells(absl::Span<const OutlinedEntry> outlined,
                                                     absl::Span<const SavedResource> state,
                                                     LiftedObjects& lifted, Model& model);

}  // namespace graphfold
