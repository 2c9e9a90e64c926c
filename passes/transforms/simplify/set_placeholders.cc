#include <string>

#include "absl/strings/ascii.h"
#include "passes/ir/tensor_name.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/simplify/literal.h"

namespace graphfold {
namespace {

absl::Status SetPlaceholder(const std::string& name, const std::string& text,
                            PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  GF_ASSIGN_OR_RETURN(const Value value, FindValue(rewriter.graph(), name, "placeholder"));
  const Node& node = *value.node;
  const std::string failure = "cannot set " + Quoted(node.name());
  if (!HasTrait(node, kTakesFeed))
    return InvalidArgument(failure, ": it is a ", Quoted(node.op_name()), ", not a placeholder");
  if (node.fed()) return InvalidArgument(failure, ": it is also an input");
  const absl::StatusOr<Tensor> tensor =
      ParseLiteral(text, node.output_type(), PlaceholderShape(node, rewriter.graph()));
  if (!tensor.ok()) return WithContext(tensor.status(), failure);
  rewriter.Begin("set_placeholder", node);
  // A default may be what places it in a branch or a loop.
  const NodeList anchors =
      node.input_count() == 0 ? NodeList() : NodesOf(node.input(0).node->controls());
  rewriter.Redefine(node, Constant(*tensor));
  rewriter.AddControls(node, anchors);
  rewriter.EraseOrphans();
  context.Note(absl::StrCat("The placeholder ", Quoted(node.name()), " was set to ",
                            Quoted(absl::StripAsciiWhitespace(text)), "."));
  return absl::OkStatus();
}

}  // namespace

// Placeholder => Const, for each `name` and the `value` that goes with it.
absl::Status SetPlaceholders(PassContext& context) {
  const absl::Span<const std::string> names = context.arguments().Strings("name");
  const absl::Span<const std::string> values = context.arguments().Strings("value");
  for (size_t i = 0; i < names.size(); ++i)
    GF_RETURN_IF_ERROR(SetPlaceholder(names[i], values[i], context));
  return absl::OkStatus();
}

}  // namespace graphfold
