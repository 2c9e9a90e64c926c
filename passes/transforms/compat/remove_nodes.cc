#include <algorithm>
#include <string>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/identities.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {
namespace {

// The type of the value that would take the place of the node's, or kInvalid.
DType TypeOfFirstInput(const Node& node) {
  const DType known = node.input(0).node->output_type(node.input(0).port);
  if (known != DType::kInvalid) return known;
  return node.op() == Op::kCast ? DType::kInvalid : node.TypeAttr("T").value_or(DType::kInvalid);
}

// Why the first input cannot stand for the node, or null.
const char* Obstacle(const Node& node, DType input_type) {
  if (HasTrait(node, kControlFlow)) return "it is part of a branch or loop";
  if (node.later_outputs_used()) return "its other outputs are in use";
  if (input_type == DType::kInvalid) return "the type of its input is unknown";
  const DType own_type = node.output_type();
  const bool converts = own_type != DType::kInvalid && own_type != input_type;
  return converts && !node.uses().empty() ? "its readers need another type than its input has"
                                          : nullptr;
}

}  // namespace

// Op(x, ...) => x, for the ops that the user names.
absl::Status RemoveNodes(PassContext& context) {
  const absl::Span<const std::string> ops = context.arguments().Strings("op");
  const int64_t max_inputs = *context.arguments().Int("max_inputs");
  if (max_inputs < 1) return InvalidArgument("max_inputs must be 1 or more");
  Rewriter& rewriter = context.rewriter();
  for (const Node* node : context.graph().ProducersFirst()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    if (node->pinned() || node->input_count() == 0 || node->input_count() > max_inputs ||
        std::ranges::find(ops, node->op_name()) == ops.end()) {
      continue;
    }
    const DType dtype = TypeOfFirstInput(*node);
    if (const char* obstacle = Obstacle(*node, dtype)) {
      context.Missed(*node, Because(obstacle));
      continue;
    }
    rewriter.Begin("bypass_node", *node);
    if (node->op() != Op::kIdentity) {
      Forward(*node, node->input(0), dtype, rewriter);
    } else if (!BypassIdentity(*node, rewriter)) {
      context.Missed(*node,
                     Because("it anchors control edges, reads a variable or changes device"));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
