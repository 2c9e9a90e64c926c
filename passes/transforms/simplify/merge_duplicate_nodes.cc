#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {
namespace {

// Whether two such nodes with the same inputs always give the same values. The
// variables of a loop each keep their own Enter, Merge and NextIteration.
bool IsRepeatable(const Node& node) {
  if (node.opaque() || node.has_side_effects() || HasTrait(node, kTakesFeed)) return false;
  return !HasTrait(node, kControlFlow) || node.op() == Op::kSwitch ||
         (node.op() == Op::kEnter && node.BoolAttr("is_constant") == true);
}

// All that decides what a node computes and where, in a form that can be compared. Weights stay
// where they lie.
struct Definition {
  bool operator==(const Definition& other) const {
    return text == other.text && std::ranges::equal(contents, other.contents, {}, ViewOf, ViewOf);
  }
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Definition& definition) {
    for (const Tensor& content : definition.contents)
      hash = Hash::combine(std::move(hash), ViewOf(content));
    return Hash::combine(std::move(hash), definition.text);
  }
  static absl::string_view ViewOf(const Tensor& tensor) { return tensor.bytes().view(); }

  std::string text;
  std::vector<Tensor> contents;
};

absl::StatusOr<Definition> DefinitionOf(const Node& node, const MemoryBudget& budget) {
  Definition definition;
  std::string& text = definition.text;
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
    const StoredTensor* tensor = attr.value.AsTensor();
    if (tensor == nullptr || !tensor->is_array()) {
      append(attr.value.Wire());
      continue;
    }
    append(absl::StrCat(NameOf(tensor->dtype()), ShapeText(tensor->shape())));
    GF_ASSIGN_OR_RETURN(Tensor content, tensor->Load(budget));
    definition.contents.push_back(std::move(content));
  }
  return definition;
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
  const MemoryBudget& budget = context.resources().budget;
  // By hash, because weights that are yet to be scaled take memory while they are compared.
  absl::flat_hash_map<size_t, NodeList> originals;
  for (const Node* node : context.graph().ProducersFirst()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    if (!IsRepeatable(*node)) continue;
    GF_ASSIGN_OR_RETURN(const Definition definition, DefinitionOf(*node, budget));
    NodeList& alike = originals[absl::HashOf(definition)];
    const auto original = std::ranges::find_if(alike, [&](const Node* other) {
      const absl::StatusOr<Definition> its = DefinitionOf(*other, budget);
      return its.ok() && *its == definition;
    });
    if (original == alike.end()) {
      alike.push_back(node);
    } else if (!node->pinned()) {
      Replace(*node, **original, context.rewriter());
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
