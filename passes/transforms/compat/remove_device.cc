#include "passes/rewrite/pass_context.h"

namespace graphfold {

absl::Status RemoveDevice(PassContext& context) {
  for (const Node* node : context.graph().Nodes()) {
    context.rewriter().Begin("remove_device", *node);
    context.rewriter().SetDevice(*node, "");
  }
  return absl::OkStatus();
}

}  // namespace graphfold
