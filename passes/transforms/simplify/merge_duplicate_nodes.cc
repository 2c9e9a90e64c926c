#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/simplify/matching.h"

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

bool IsLiteral(const Node& node) { return node.op() == Op::kConst && !node.opaque(); }

// A node is looked at once its inputs are merged, so one sweep finds whole duplicate chains.
class DuplicateMerger {
 public:
  explicit DuplicateMerger(PassContext& context)
      : context_(context),
        merges_constants_(context.arguments().Bool("constants") == true),
        is_visited_(context.graph().id_limit()) {}

  absl::Status Run() {
    for (const Node* node : context_.graph().ProducersFirst()) {
      is_visited_[node->id()] = true;
      if (!MayHaveTwin(*node) || !IsRepeatable(*node)) continue;
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      // Weights are read only once two nodes agree in all else.
      const auto [first, is_first] = first_with_outline_.try_emplace(OutlineOf(*node), node);
      if (is_first) continue;
      GF_RETURN_IF_ERROR(OriginalOf(*first->second).status());
      GF_ASSIGN_OR_RETURN(const Node* original, OriginalOf(*node));
      if (original != node && !node->pinned()) Replace(*node, *original);
    }
    return absl::OkStatus();
  }

 private:
  bool MayHaveTwin(const Node& node) const {
    if (node.inputs().empty()) return merges_constants_;
    return std::ranges::all_of(node.inputs(), [](const Input& input) {
      return input.node->uses().size() > 1 || IsLiteral(*input.node);
    });
  }

  static std::string OutlineOf(const Node& node) {
    std::string outline(node.op_name());
    if (IsLiteral(node)) outline += ShapeText(node.value()->shape());
    for (const Input& input : node.inputs()) {
      absl::StrAppend(&outline, IsLiteral(*input.node)
                                    ? ShapeText(input.node->value()->shape())
                                    : absl::StrCat(",", input.node->id(), ".", input.port));
    }
    return outline;
  }

  // NOLINTBEGIN(misc-no-recursion): only from a node to its Consts, which have no inputs.
  absl::StatusOr<Definition> DefinitionOf(const Node& node) {
    Definition definition;
    std::string& text = definition.text;
    const auto append = [&](absl::string_view piece) {
      absl::StrAppend(&text, piece.size(), ":", piece);
    };
    append(node.op_name());
    append(node.device());
    for (const Input& input : node.inputs()) {
      GF_ASSIGN_OR_RETURN(const Node* source,
                          IsLiteral(*input.node) ? OriginalOf(*input.node) : input.node);
      absl::StrAppend(&text, source->id(), ".", input.port, ",");
    }
    NodeList controls = NodesOf(node.controls());
    std::ranges::sort(controls, {}, &Node::id);
    for (const Node* source : controls) absl::StrAppend(&text, "^", source->id(), ",");
    Attrs attrs = AttrsWithoutShapes(node);
    std::ranges::sort(attrs, {}, &Attr::name);
    for (const Attr& attr : attrs) {
      append(attr.name);
      const StoredTensor* tensor = attr.value.AsTensor();
      // A short list may stand for a huge tensor.
      const bool is_loadable = tensor != nullptr && SizeOf(tensor->dtype()) > 0 &&
                               (tensor->is_array() || tensor->dense_bytes() <= kSmallConstantBytes);
      if (!is_loadable) {
        append(attr.value.Wire());
        continue;
      }
      append(absl::StrCat(NameOf(tensor->dtype()), ShapeText(tensor->shape())));
      GF_ASSIGN_OR_RETURN(Tensor content, tensor->Load(context_.resources().budget));
      definition.contents.push_back(std::move(content));
    }
    return definition;
  }

  // The first node that was looked at with the definition of `node`.
  absl::StatusOr<const Node*> OriginalOf(const Node& node) {
    if (original_of_.contains(&node)) return original_of_.at(&node);
    GF_ASSIGN_OR_RETURN(const Definition definition, DefinitionOf(node));
    const size_t hash = absl::HashOf(definition);
    const Node* original = &node;
    for (const Node* other : NodeList(originals_[hash])) {
      GF_ASSIGN_OR_RETURN(const Definition its, DefinitionOf(*other));
      if (its == definition) original = other;
    }
    if (original == &node) originals_[hash].push_back(&node);
    original_of_[&node] = original;
    return original;
  }
  // NOLINTEND(misc-no-recursion)

  void Replace(const Node& duplicate, const Node& original) {
    // An only reader was passed over, and may get a twin now.
    if (original.uses().size() == 1) {
      const Node& reader = *original.uses().front().node;
      if (is_visited_[reader.id()] && IsRepeatable(reader))
        first_with_outline_.try_emplace(OutlineOf(reader), &reader);
    }
    Rewriter& rewriter = context_.rewriter();
    rewriter.Begin("merge_duplicate", duplicate);
    while (!duplicate.uses().empty()) {
      const Link use = duplicate.uses().back();
      rewriter.SetInput(*use.node, use.slot, original.output(use.node->input(use.slot).port));
    }
    for (const Node* waiter : NodesOf(duplicate.control_users()))
      rewriter.AddControl(*waiter, original);
    rewriter.Erase(duplicate);
  }

  PassContext& context_;
  const bool merges_constants_;
  std::vector<bool> is_visited_;
  absl::flat_hash_map<std::string, const Node*> first_with_outline_;
  // By hash, because weights that are yet to be scaled take memory while they are compared.
  absl::flat_hash_map<size_t, NodeList> originals_;
  absl::flat_hash_map<const Node*, const Node*> original_of_;
};

}  // namespace

absl::Status MergeDuplicateNodes(PassContext& context) {
  GF_RETURN_IF_ERROR(DuplicateMerger(context).Run());
  // These are the Consts that only the duplicates read.
  context.rewriter().EraseOrphans();
  return absl::OkStatus();
}

}  // namespace graphfold
