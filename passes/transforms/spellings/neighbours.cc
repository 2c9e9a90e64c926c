#include "passes/transforms/spellings/neighbours.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "passes/transforms/spellings/spellings.h"

namespace graphfold {
namespace {

using enum Op;

// The nodes that one search looks through. This keeps a long chain linear.
constexpr size_t kMostVisited = 32;

// The input that may take the place of `node`, if Grappler may remove or move it. Most of
// these go only where they do nothing, or where two cancel.
std::optional<Value> InputLeftBy(const Node& node, Constants& constants) {
  const bool is_binary = HasTrait(node, kAffine) && node.input_count() == 2;
  if (is_binary && constants.IsConstant(node.input(1))) return node.input(0);
  if (is_binary && constants.IsConstant(node.input(0))) return node.input(1);
  return HasTrait(node, kMayBeIdle) ? std::optional(node.input(0)) : std::nullopt;
}

}  // namespace

bool IsSum(Op op) { return HasTrait(op, kAdds) || op == kSub; }

const Node& SourceOf(Value value, std::initializer_list<Op> ops) {
  for (size_t i = 0; i < kMostVisited && std::ranges::count(ops, value.node->op()) > 0; ++i)
    value = value.node->input(0);
  return *value.node;
}

const Node* FindEventualSource(Value value, absl::Span<const Op> ops, Constants& constants) {
  std::optional<Value> input = value;
  for (size_t i = 0; input && i < kMostVisited; ++i) {
    if (std::ranges::count(ops, input->node->op()) > 0) return input->node;
    input = InputLeftBy(*input->node, constants);
  }
  return nullptr;
}

bool HasEventualReader(const Node& node, absl::FunctionRef<bool(const Node&)> is_wanted,
                       Constants& constants) {
  absl::InlinedVector<const Node*, kMostVisited> worklist = {&node};
  for (size_t i = 0; i < worklist.size(); ++i) {
    for (const Link& use : worklist[i]->uses().subspan(0, kMostVisited)) {
      const Node& reader = *use.node;
      if (is_wanted(reader)) return true;
      // Grappler reassociates sums, whatever their operands.
      const bool may_go = IsSum(reader.op()) || InputLeftBy(reader, constants);
      if (may_go && worklist.size() < kMostVisited) worklist.push_back(&reader);
    }
  }
  return false;
}

bool MixesLayouts(const Node& convolution, const Node& reader, PassContext& context) {
  if (context.arguments().Bool(kIsGraphEdited) != true) return false;
  return HasChannelsFirst(convolution) != HasChannelsFirst(reader) &&
         FindEventualSource(reader.input(0), {kTranspose, convolution.op()}, context.constants()) ==
             &convolution;
}

void InsertSnapshot(const Node& reader, int slot, Rewriter& rewriter) {
  const Value input = reader.input(slot);
  const Node& snapshot =
      rewriter.Add(absl::StrCat(reader.name(), "/unfused"),
                   Typed(kSnapshot, reader.input_type(slot), {input}), reader.device());
  rewriter.SetInput(reader, slot, snapshot.output());
}

}  // namespace graphfold
