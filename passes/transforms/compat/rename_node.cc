#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ir/tensor_name.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {
namespace {

bool IsNodeName(absl::string_view name) {
  return !name.empty() && name[0] != '^' && !absl::StrContains(name, ':') &&
         !absl::StrContains(name, "//");
}

void RenameIn(std::vector<std::string>& tensors, absl::string_view old_name,
              absl::string_view new_name) {
  for (std::string& tensor : tensors) {
    if (ParseTensorName(tensor).node == old_name)
      tensor.replace(0, old_name.size(), new_name.data(), new_name.size());
  }
}

}  // namespace

absl::Status RenameNode(PassContext& context) {
  const std::string old_name = *context.arguments().String("old_node_name");
  const std::string new_name = *context.arguments().String("new_node_name");
  GF_ASSIGN_OR_RETURN(const Value value, FindValue(context.graph(), old_name, "node"));
  const Node& node = *value.node;
  if (!IsNodeName(new_name)) return InvalidArgument(Quoted(new_name), " cannot be a node's name");
  if (node.name() == new_name) return absl::OkStatus();
  if (context.graph().Find(new_name) != nullptr) {
    return InvalidArgument("there is a node named ", Quoted(new_name), " already");
  }
  Model& model = context.model();
  if (model.meta != nullptr && node.pinned()) {
    return InvalidArgument("a signature or collection may name ", Quoted(node.name()),
                           "; write the model as a GraphDef first");
  }
  RenameIn(model.inputs, node.name(), new_name);
  RenameIn(model.outputs, node.name(), new_name);
  context.rewriter().Begin("rename_node", node);
  context.rewriter().Rename(node, new_name);
  return absl::OkStatus();
}

}  // namespace graphfold
