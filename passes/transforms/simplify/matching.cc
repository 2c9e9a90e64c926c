#include "passes/transforms/simplify/matching.h"

#include <utility>

#include "passes/rewrite/identities.h"
#include "passes/rewrite/overwritten_buffers.h"

namespace graphfold {

// A function has no reference variables.
void ProtectReadsOfReferences(PassContext& context) {
  if (context.body() == nullptr) MarkReadersOfReferences(context.model().graph);
}

const Node* NodeOf(Value value, Op op) {
  return value.node->op() == op && !value.node->opaque() ? value.node : nullptr;
}

bool HasOneReader(const Node& node) {
  return node.uses().size() == 1 && node.control_users().empty() && !node.pinned();
}

std::optional<double> ScalarOf(Value value, Constants& constants) {
  const std::optional<ConstantFacts> facts = constants.Describe(value);
  if (!facts || !facts->shape.empty() || !IsFloating(facts->dtype)) return std::nullopt;
  const std::optional<Tensor> tensor = constants.TensorOf(value);
  if (!tensor) return std::nullopt;
  return FlushDenormal(tensor->dtype(), tensor->DoubleAt(0));
}

void Replace(const Node& node, Operation operation, const NodeList& absorbed,
             PassContext& context) {
  NodeList anchors;
  const auto add_anchors_of_inputs = [&](const Node& reader) {
    for (const Input& input : reader.inputs()) {
      const std::optional<ConstantFacts> constant = context.constants().Describe(input);
      if (constant) MergeAnchors(anchors, constant->anchors);
    }
  };
  add_anchors_of_inputs(node);
  for (const Node* earlier : absorbed) {
    MergeAnchors(anchors, AnchorsOf(*earlier));
    add_anchors_of_inputs(*earlier);
  }
  // What a new input waits for need not be said again.
  for (const Value input : operation.inputs) {
    for (const Link& control : input.node->controls()) {
      if (input.node->op() == Op::kConst && !input.node->opaque())
        std::erase(anchors, control.node);
    }
  }
  context.rewriter().Redefine(node, std::move(operation));
  context.rewriter().AddControls(node, anchors);
}

bool ReplaceWithInput(const Node& node, int slot, PassContext& context) {
  Replace(node, Typed(Op::kIdentity, node.output_type(), {node.input(slot)}), {}, context);
  BypassIdentity(node, context.rewriter());
  return true;
}

void MergeIntoInput(const Node& node, PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  Replace(node, Typed(Op::kIdentity, node.output_type(), {node.input(0)}), {}, context);
  if (!MergeIdentityIntoInput(node, rewriter)) BypassIdentity(node, rewriter);
}

bool MayDropInput(const Node& node, int slot, PassContext& context) {
  return context.constants().IsConstant(node.input(slot)) ||
         !context.control_flow().HasGuard(*node.input(slot).node, kInControlFlow | kWritesState);
}

bool MayReadInstead(const Node& node, int slot, Value kept, PassContext& context) {
  if (MayDropInput(node, slot, context)) return true;
  const ControlFlow& flow = context.control_flow();
  if (!flow.IsAsDeepAs(*kept.node, node) || IsEnter(kept.node->op())) return false;
  return flow.HasGuard(*kept.node, kWritesState) ||
         !flow.HasGuard(*node.input(slot).node, kWritesState);
}

Value AddConstantBeside(const Node& reader, Value sibling, absl::string_view suffix,
                        const StoredTensor& value, PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  const Node& added = *AddHelper(reader, suffix, Constant(value), rewriter).node;
  if (const std::optional<ConstantFacts> constant = context.constants().Describe(sibling)) {
    rewriter.AddControls(added, constant->anchors);
  } else if (context.graph().Has(Op::kEnter) || context.graph().Has(Op::kRefEnter)) {
    rewriter.AddControl(added, *sibling.node);
  }
  return added.output();
}

Value AddHelper(const Node& reader, absl::string_view suffix, Operation operation,
                Rewriter& rewriter) {
  const std::string name = absl::StrCat(reader.name(), suffix);
  return rewriter.Add(name, std::move(operation), reader.device()).output();
}

Tensor IntVector(absl::Span<const int64_t> values) {
  return Tensor::OfInts(DType::kInt32, {std::ssize(values)}, values);
}

Attrs AttrsWithoutShapes(const Node& node) {
  Attrs attrs(node.attrs().begin(), node.attrs().end());
  EraseAttr(attrs, "_output_shapes");
  return attrs;
}

void ForgetAnnotatedShapes(const Node& node, Rewriter& rewriter) {
  rewriter.RemoveAttr(node, "_output_shapes");
}

}  // namespace graphfold
