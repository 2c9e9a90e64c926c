#include "passes/transforms/simplify/known_values.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/control_flow.h"
#include "passes/base/status_macros.h"

namespace graphfold {
namespace {

// Nothing unless shape inference knows every element of every output.
std::optional<std::vector<StoredTensor>> KnownSizes(const Node& node, Shapes& shapes) {
  std::vector<StoredTensor> values;
  for (int port = 0; port < node.output_count().value_or(0); ++port) {
    const ShapeFacts facts = shapes.FactsOf(node.output(port));
    const DType dtype = node.output_type(port);
    if (!IsFullyKnown(facts.sizes) || !IsFullyKnown(facts.shape) || !IsInteger(dtype) ||
        ElementCount(*facts.shape) != std::ssize(*facts.sizes)) {
      return std::nullopt;
    }
    values.emplace_back(Tensor::OfInts(dtype, *facts.shape, *facts.sizes));
  }
  return values.empty() ? std::nullopt : std::optional(values);
}

}  // namespace

void ReplaceWithConstants(const Node& node, absl::Span<const StoredTensor> values,
                          const NodeList& anchors, Rewriter& rewriter) {
  if (values.size() == 1) {
    rewriter.Redefine(node, Constant(values[0]));
    return rewriter.AddControls(node, anchors);
  }
  std::vector<const Node*> constants(values.size());
  for (const Link& use : std::vector<Link>(node.uses().begin(), node.uses().end())) {
    const int port = use.node->input(use.slot).port;
    if (constants[port] == nullptr) {
      constants[port] = &rewriter.Add(absl::StrCat(node.name(), "/output_", port),
                                      Constant(values[port]), node.device());
      rewriter.AddControls(*constants[port], anchors);
    }
    rewriter.SetInput(*use.node, use.slot, constants[port]->output());
  }
}

absl::Status FoldKnownSizes(PassContext& context) {
  if (!HasTrait(context.graph(), kMeasuresShape)) return absl::OkStatus();
  const ControlFlow flow(context.graph());
  // Shape inference is asked only about what is computed from a shape.
  absl::flat_hash_set<const Node*> measures;
  for (const Node* node : context.graph().ProducersFirst()) {
    const auto is_measure = [&](const Input& input) { return measures.contains(input.node); };
    if (node->erased() || node->opaque() || HasTrait(*node, kControlFlow)) continue;
    if (!HasTrait(*node, kMeasuresShape) &&
        !(std::ranges::any_of(node->inputs(), is_measure) && IsInteger(node->output_type())))
      continue;
    GF_RETURN_IF_ERROR(context.CheckLimits());
    measures.insert(node);
    NodeList anchors = AnchorsOf(*node);
    for (const Input& input : node->inputs()) {
      const std::optional<ConstantFacts> constant = context.constants().Describe(input);
      if (constant) {
        MergeAnchors(anchors, constant->anchors);
      } else if (flow.HasGuard(*input.node, kInControlFlow | kWritesState)) {
        MergeAnchors(anchors, {input.node});
      }
    }
    // Waiting for a Switch does not pick one of its sides.
    if (std::ranges::any_of(anchors, [](const Node* anchor) { return IsSwitch(anchor->op()); }))
      continue;
    if (const auto values = KnownSizes(*node, context.shapes())) {
      context.rewriter().Begin("fold_known_size", *node);
      ReplaceWithConstants(*node, *values, anchors, context.rewriter());
      context.rewriter().EraseOrphans();
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
