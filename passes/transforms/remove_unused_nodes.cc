#include "passes/analysis/pruning.h"

namespace graphfold {

absl::Status RemoveUnusedNodes(PassContext& context) {
  DropUnneededNodes(context);
  DropUnneededFunctions(context);
  return absl::OkStatus();
}

}  // namespace graphfold
