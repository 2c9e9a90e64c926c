#include "passes/rewrite/pass_context.h"

namespace graphfold {

absl::Status SortByExecutionOrder(PassContext& context) {
  context.rewriter().Begin("sort_nodes");
  context.rewriter().SortNodes();
  return absl::OkStatus();
}

}  // namespace graphfold
