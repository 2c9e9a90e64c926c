#include <string>

#include "passes/base/errors.h"
#include "passes/ir/verifier.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {

absl::Status RemoveAttribute(PassContext& context) {
  const std::string name = *context.arguments().String("attribute_name");
  const std::string op = *context.arguments().String("op_name");
  NodeList holders;
  for (const Node* node : context.ComputingNodes()) {
    if ((op != "*" && node->op_name() != op) || FindAttr(node->attrs(), name) == nullptr) continue;
    Attrs attrs(node->attrs().begin(), node->attrs().end());
    EraseAttr(attrs, name);
    if (const absl::Status valid = VerifyAs(*node, node->def(), attrs); !valid.ok()) {
      return WithContext(valid,
                         absl::StrCat("node ", Quoted(node->name()), " needs ", Quoted(name)));
    }
    holders.push_back(node);
  }
  for (const Node* node : holders) {
    context.rewriter().Begin("remove_attribute", *node);
    context.rewriter().RemoveAttr(*node, name);
  }
  return absl::OkStatus();
}

}  // namespace graphfold
