#include "passes/graph/verifier.h"

#include "passes/base/errors.h"

namespace graphfold {
namespace {

absl::Status VerifyNode(const Node& node) {
  if (node.op() == Op::kNotInTable) return absl::OkStatus();
  const std::optional<int> inputs = node.def().TensorCount(node.def().inputs, node.attrs());
  const std::optional<int> outputs = node.output_count();
  if (!inputs || !outputs)
    return InvalidArgument("an attribute that counts its inputs or outputs is missing or invalid");
  if (*inputs != node.input_count()) {
    return InvalidArgument("its op takes ", *inputs, " inputs, but it has ", node.input_count());
  }
  for (const Link& use : node.uses()) {
    if (const int port = use.node->input(use.slot).port; port >= *outputs) {
      return InvalidArgument("it has ", *outputs, " outputs, but ", Quoted(use.node->name()),
                             " reads output ", port);
    }
  }
  if (node.op() != Op::kConst) return absl::OkStatus();
  if (node.value() == nullptr) return InvalidArgument("it holds no tensor");
  if (const DType declared = node.output_type(); declared != node.value()->dtype()) {
    return InvalidArgument("its dtype is ", NameOf(declared), ", but its tensor is ",
                           NameOf(node.value()->dtype()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Verify(const Graph& graph) {
  for (const Node* node : graph.ProducersFirst()) {
    absl::Status status = VerifyNode(*node);
    for (const Input& input : node->inputs()) {
      if (input.node->erased())
        status = InvalidArgument("its input ", Quoted(input.node->name()), " is gone");
    }
    if (!status.ok()) {
      return WithContext(
          status, absl::StrCat("node ", Quoted(node->name()), " (", Quoted(node->op_name()), ")"));
    }
  }
  if (const Node* node = graph.FindCycle()) {
    return InvalidArgument("node ", Quoted(node->name()), " is on a cycle that is not a loop");
  }
  return absl::OkStatus();
}

}  // namespace graphfold
