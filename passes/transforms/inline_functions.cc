#include "passes/analysis/call_inliner.h"
#include "passes/analysis/pruning.h"
#include "passes/base/status_macros.h"

namespace graphfold {

absl::Status InlineFunctions(PassContext& context) {
  if (context.graph().library().functions().empty()) return absl::OkStatus();
  GF_RETURN_IF_ERROR(InlineCalls(context.graph().Nodes(), context));
  DropUnneededFunctions(context);
  return absl::OkStatus();
}

}  // namespace graphfold
