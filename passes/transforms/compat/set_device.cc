#include <string>

#include "passes/rewrite/pass_context.h"

namespace graphfold {

absl::Status SetDevice(PassContext& context) {
  const std::string device = *context.arguments().String("device");
  const bool if_default = *context.arguments().Bool("if_default");
  for (const Node* node : context.ComputingNodes()) {
    if (if_default && !node->device().empty()) continue;
    context.rewriter().Begin("set_device", *node);
    context.rewriter().SetDevice(*node, device);
  }
  return absl::OkStatus();
}

}  // namespace graphfold
