#pragma once

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "passes/ir/model.h"

namespace graphfold {

// A variable or a table of the main graph that gets its contents from the checkpoint.
struct SavedResource {
  const Node* node;
  // A variable has one of each. A table has two: for its keys, and for its values.
  std::vector<std::string> keys;
  std::vector<StoredTensor> tensors;
};

// Puts the tensors of `resources` into the model's checkpoint, and adds the ops by which a session
// restores and saves them.
void AddSaver(absl::Span<const SavedResource> resources, Model& model);

}  // namespace graphfold
