#include "passes/transforms/simplify/pruning.h"

namespace graphfold {

absl::Status RemoveUnusedNodes(PassContext& context) {
  DropUnneededNodes(context);
  return absl::OkStatus();
}

}  // namespace graphfold
