#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "passes/analysis/pass_context.h"
#include "passes/base/status_macros.h"

namespace graphfold {
namespace {

// Whether two such nodes with the same inputs always give the same values. The
// variables of a loop each keep their own Enter, Merge and NextIteration.
bool IsRepeatable(const Node& node) {
  if (node.opaque() || node.has_side_effects() || IsPlaceholder(node.op())) return false;
  return !IsControlFlow(node.op()) || node.op() == Op::kSwitch ||
         (node.op() == Op::kEnter && node.BoolAttr("is_constant") == true);
}

// All that decides what a node computes and where, in a form that can be compared.
std::string Definition(const Node& node) {
  std::string text;
  const auto append = [&](absl::string_view piece) {
    absl::StrAppend(&text, piece.size(), ":", piece);
  };
  append(node.op_name());
  append(node.device());
  for (const Input& input : node.inputs())
    absl::StrAppend(&text, input.node->id(), ".", input.port, ",");
  NodeList controls = NodesOf(node.controls());
  std::ranges::sort(controls, {}, &Node::id);
  for (const Node* source : controls) absl::StrAppend(&text, "^", source->id(), ",");
  Attrs attrs(node.attrs().begin(), node.attrs().end());
  std::ranges::sort(attrs, {}, &Attr::name);
  for (const Attr& attr : attrs) {
    append(attr.name);
    append(attr.value.Wire());
  }
  return text;
}

void Replace(const Node& duplicate, const Node& original, Rewriter& rewriter) {
  rewriter.Begin("merge_duplicate", duplicate);
  while (!duplicate.uses().empty()) {
    const Link use = duplicate.uses().back();
    rewriter.SetInput(*use.node, use.slot, original.output(use.node->input(use.slot).port));
  }
  for (const Node* waiter : NodesOf(duplicate.control_users()))
    rewriter.AddControl(*waiter, original);
  rewriter.Erase(duplicate);
}

}  // namespace

// A node is looked at once its inputs are merged, so one sweep finds whole duplicate chains.
absl::Status MergeDuplicateNodes(PassContext& context) {
  // By hash, because a definition holds a copy of the node's weights.
  absl::flat_hash_map<size_t, NodeList> originals;
  for (const Node* node : context.graph().ProducersFirst()) {
    GF_RETURN_IF_ERROR(context.CheckCancelled());
    if (!IsRepeatable(*node)) continue;
    const std::string definition = Definition(*node);
    NodeList& alike = originals[absl::Hash<std::string>()(definition)];
    const auto original =
        std::ranges::find(alike, definition, [](const Node* other) { return Definition(*other); });
    if (original == alike.end()) {
      alike.push_back(node);
    } else if (!node->pinned()) {
      Replace(*node, **original, context.rewriter());
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
