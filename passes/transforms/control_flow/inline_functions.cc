#include "passes/transforms/control_flow/call_inliner.h"

namespace graphfold {

absl::Status InlineFunctions(PassContext& context) {
  if (context.model().library.functions().empty()) return absl::OkStatus();
  return InlineCalls(context.graph().Nodes(), context);
}

}  // namespace graphfold
