#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/training/variables.h"

namespace graphfold {

// All in a model that deals with every variable: the collection "variables", the
// ops that initialize that collection, and the savers.
class VariableLists {
 public:
  // InvalidArgument if the model's saver is of a kind that cannot be extended.
  static absl::StatusOr<VariableLists> Of(const Model& model);

  // Has `variables` listed, initialized, saved and restored with the others. A
  // bare graph has no such list, and gets an op to initialize them with.
  absl::Status Register(absl::Span<const NewVariable> variables, PassContext& context) const;

  struct Saver {
    // A SaveV2 and a RestoreV2, of any one shard.
    const Node* save = nullptr;
    const Node* restore = nullptr;
    // The op that callers run to restore.
    const Node* restore_all = nullptr;
    // Of all shards.
    size_t tensor_count = 0;
  };

 private:
  NodeList initializers_;
  std::vector<Saver> savers_;
};

}  // namespace graphfold
