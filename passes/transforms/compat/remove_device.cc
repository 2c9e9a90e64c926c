#include "passes/rewrite/pass_context.h"

namespace graphfold {

absl::Status RemoveDevice(PassContext& context) {
  for (const Node* node : context.ComputingNodes()) {
    context.rewriter().Begin("remove_device", *node);
    context.rewriter().SetDevice(*node, "");
  }
  return absl::OkStatus();
}

}  // namespace graphfold
