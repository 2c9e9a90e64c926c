#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "passes/graph/node.h"
#include "passes/graph/stored_tensor.h"
#include "passes/io/model_bytes.h"

namespace graphfold {

// What restoring a checkpoint would put into each stateful node: the value of a
// variable, or the keys and the values of a table. An error counts only if an
// output turns out to need that node.
using SavedValues = absl::flat_hash_map<const Node*, absl::StatusOr<std::vector<StoredTensor>>>;

// What a model has on disk besides its graph.
struct SavedState {
  SavedValues values;
  // The files under assets/ and assets.extra/.
  std::vector<ModelBytes::Part> assets;
  // What reading left out, as sentences for the report.
  std::vector<std::string> notes;
};

}  // namespace graphfold
