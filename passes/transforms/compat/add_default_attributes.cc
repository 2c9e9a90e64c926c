#include "passes/rewrite/pass_context.h"

namespace graphfold {

absl::Status AddDefaultAttributes(PassContext& context) {
  bool added = false;
  for (const Node* node : context.ComputingNodes()) {
    context.rewriter().Begin("add_default_attributes", *node);
    for (const AttrDef& attr : node->def().attrs) {
      if (attr.default_value && FindAttr(node->attrs(), attr.name) == nullptr) {
        context.rewriter().SetAttr(*node, attr.name, *attr.default_value);
        added = true;
      }
    }
  }
  if (added) {
    context.Note(
        "add_default_attributes wrote the attributes of TensorFlow 2.19, and an older TensorFlow "
        "may refuse those that it does not know.");
  }
  return absl::OkStatus();
}

}  // namespace graphfold
