#include <algorithm>
#include <string>

#include "passes/base/errors.h"
#include "passes/ir/verifier.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {

absl::Status RenameAttribute(PassContext& context) {
  const std::string old_name = *context.arguments().String("old_attribute_name");
  const std::string new_name = *context.arguments().String("new_attribute_name");
  const std::string op = *context.arguments().String("op_name");
  if (new_name.empty()) return InvalidArgument("new_attribute_name is empty");
  if (new_name == old_name) return absl::OkStatus();
  NodeList holders;
  for (const Node* node : context.ComputingNodes()) {
    if ((op != "*" && node->op_name() != op) || FindAttr(node->attrs(), old_name) == nullptr)
      continue;
    if (FindAttr(node->attrs(), new_name) != nullptr) {
      return InvalidArgument("node ", Quoted(node->name()), " has both ", Quoted(old_name), " and ",
                             Quoted(new_name), "; drop one with remove_attribute first");
    }
    Attrs attrs(node->attrs().begin(), node->attrs().end());
    std::ranges::find(attrs, old_name, &Attr::name)->name = new_name;
    if (const absl::Status valid = VerifyAs(*node, node->def(), attrs); !valid.ok()) {
      return WithContext(valid,
                         absl::StrCat("node ", Quoted(node->name()), " needs ", Quoted(old_name)));
    }
    holders.push_back(node);
  }
  for (const Node* node : holders) {
    context.rewriter().Begin("rename_attribute", *node);
    context.rewriter().SetAttr(*node, new_name, *FindAttr(node->attrs(), old_name));
    context.rewriter().RemoveAttr(*node, old_name);
  }
  return absl::OkStatus();
}

}  // namespace graphfold
