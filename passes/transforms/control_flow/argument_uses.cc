#include "passes/transforms/control_flow/argument_uses.h"

#include <algorithm>
#include <vector>

#include "passes/analysis/patterns.h"
#include "passes/transforms/control_flow/call_edits.h"

namespace graphfold {
namespace {

// Each search below looks at no more nodes than this.
constexpr size_t kMostVisited = 32;

bool OnlyPrepares(const Node& node) {
  return HasTrait(node, kPassesInput | kReshapes | kElementwise | kKeepsRoot);
}

// Whether `value` may be a constant, once the loop or the function is given its own.
bool MayBeParameter(Value value) {
  NodeList sources = {value.node};
  for (size_t i = 0; i < sources.size(); ++i) {
    const Node& node = *sources[i];
    if (IsOneOf(node, {Op::kConst, Op::k_Arg, Op::kEnter, Op::kSwitch})) continue;
    if (i >= kMostVisited || !OnlyPrepares(node)) return false;
    for (const Input& input : node.inputs()) sources.push_back(input.node);
  }
  return true;
}

bool IsFollowedByScaling(const Node& layer) {
  const Node* node = &layer;
  for (size_t i = 0; i < kMostVisited && node->uses().size() == 1; ++i) {
    const Link use = node->uses().front();
    node = use.node;
    if (HasTrait(*node, kBatchNorm)) return node->BoolAttr("is_training") != true;
    if (node->op() == Op::kMul || HasTrait(*node, kDivides))
      return MayBeParameter(node->input(1 - use.slot));
    const Crossing& crossing = RecordOf(node->op()).crossing;
    const bool is_crossed =
        crossing.form != Crossing::kNone && crossing.commutes != Crossing::kPositiveScale;
    if (!is_crossed && !HasTrait(*node, kAffine | kPassesInput) && node->op() != Op::kCast) break;
  }
  return false;
}

}  // namespace

// NOLINTBEGIN(misc-no-recursion): bounded by the limit on nesting.
bool ArgumentUses::IsInvariant(const CallSite& loop, int index, int depth) {
  const Argument key = {loop.callees.back(), index};
  const auto [known, is_new] = is_invariant_.try_emplace(key, false);
  if (!is_new || depth == max_nesting_) return known->second;
  const Body& body = **loop.callees.back()->body;
  Value value = Behind(body.results[index]->input(0), {Op::kIdentity});
  // An inner loop may hand it on in turn.
  while (HasTrait(*value.node, kLoops)) {
    const std::optional<CallSite> inner = CallSite::Of(*value.node, module_->library);
    if (!inner || !HasBodies(*inner, *module_) || !IsInvariant(*inner, value.port, depth + 1))
      return false;
    value = Behind(inner->argument(value.port), {Op::kIdentity});
  }
  const bool is_invariant = value.node == body.arguments[index];
  is_invariant_[key] = is_invariant;
  return is_invariant;
}

bool ArgumentUses::ReachFoldableLayer(const CallSite& site, int index, int depth) {
  if (index < 0 || depth == max_nesting_ || !HasBodies(site, *module_)) return false;
  return std::ranges::any_of(site.callees, [&](const Function* callee) {
    const auto [known, is_new] = reaches_foldable_layer_.try_emplace({callee, index}, false);
    if (!is_new) return known->second;
    const bool reaches = ReachFoldableLayer((*callee->body)->arguments[index]->output(), depth + 1);
    reaches_foldable_layer_[{callee, index}] = reaches;
    return reaches;
  });
}

bool ArgumentUses::ReachFoldableLayer(Value weights, int depth) {
  std::vector<Value> values = {weights};
  for (size_t i = 0; i < std::min(values.size(), kMostVisited); ++i) {
    for (const Link& use : values[i].node->uses().subspan(0, kMostVisited)) {
      const Node& reader = *use.node;
      if (reader.input(use.slot) != values[i]) continue;
      if (const std::optional<CallSite> site = CallSite::Of(reader, module_->library)) {
        if (ReachFoldableLayer(*site, use.slot - site->first_argument, depth)) return true;
      } else if (RecordOf(reader.op()).layer.kind != LayerForm::Kind::kNone) {
        if (use.slot == 1 && IsFollowedByScaling(reader)) return true;
      } else if (use.slot == 0 && (OnlyPrepares(reader) || IsEnter(reader.op()))) {
        values.push_back(reader.output());
      }
    }
  }
  return false;
}
// NOLINTEND(misc-no-recursion)

}  // namespace graphfold
