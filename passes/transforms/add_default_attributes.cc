#include "passes/analysis/pass_context.h"

namespace graphfold {

absl::Status AddDefaultAttributes(PassContext& context) {
  for (const Node* node : context.graph().Nodes()) {
    context.rewriter().Begin("add_default_attributes", *node);
    for (const AttrDef& attr : node->def().attrs) {
      if (attr.default_value && FindAttr(node->attrs(), attr.name) == nullptr) {
        context.rewriter().SetAttr(*node, attr.name, *attr.default_value);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
