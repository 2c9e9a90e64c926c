#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "passes/transforms/saved_objects/lifting.h"

namespace graphfold {

// A function that takes the inputs of an entry and then its captures, and returns its ports.
struct OutlinedEntry {
  Function* function;
  std::vector<int> captures;
};

// Copies what the call of each entry has become into a new function. Fails by ObjectsCannotStay()
// if the passes changed what it takes or gives.
absl::StatusOr<std::vector<OutlinedEntry>> OutlineEntries(const LiftedObjects& lifted, Model& model,
                                                          const Resources& resources);

}  // namespace graphfold
