#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "passes/analysis/dead_branches.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/identities.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/control_flow/call_inliner.h"
#include "passes/transforms/simplify/known_values.h"

namespace graphfold {
namespace {

// One sweep over the graph. What it folds may make further conditions constant.
class Round {
 public:
  explicit Round(PassContext& context)
      : context_(context),
        rewriter_(context.rewriter()),
        constants_(context.constants()),
        shapes_(context.shapes()) {}

  // Returns whether anything was folded.
  absl::StatusOr<bool> Run() {
    // A condition may test a size.
    GF_RETURN_IF_ERROR(FoldKnownSizes(context_));
    if (FoldSwitches()) return true;
    const ControlFlow flow(context_.graph());
    bool folded = false;
    NodeList calls;
    for (const Node* node : context_.graph().ProducersFirst()) {
      if (node->erased() || node->opaque() || IsSwitch(node->op()) || !HasTrait(*node, kChooses))
        continue;
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      if (!HasTrait(*node, kCallsFunctions)) {
        folded |= FoldSelect(*node, flow);
      } else if (FoldChoiceOfFunction(*node)) {
        calls.push_back(node);
      }
      rewriter_.EraseOrphans();
    }
    GF_RETURN_IF_ERROR(InlineCalls(calls, context_));
    return folded || !calls.empty();
  }

 private:
  // The value of a scalar integer or flag, which may have been brought into a loop.
  std::optional<int64_t> Condition(Value value) {
    while (!value.node->opaque() &&
           (value.node->op() == Op::kEnter || value.node->op() == Op::kIdentity)) {
      value = value.node->input(0);
    }
    const std::optional<Ints> ints = constants_.IntsOf(value);
    if (!ints || !constants_.Describe(value)->shape.empty()) return std::nullopt;
    return ints->front();
  }

  // `node` no longer reads `condition`, but must stay in the branch and frame that it had from it.
  void WaitInPlaceOf(const Node& node, Value condition) {
    const std::optional<ConstantFacts> constant = constants_.Describe(condition);
    rewriter_.AddControls(node, constant ? constant->anchors : NodeList{condition.node});
  }

  bool FoldSwitches() {
    const NodeList nodes = context_.graph().ProducersFirst();
    DeadBranches::Choices choices;
    for (const Node* node : nodes) {
      if (!IsSwitch(node->op()) || node->pinned()) continue;
      if (const std::optional<int64_t> side = Condition(node->input(1)))
        choices[node] = *side != 0 ? 1 : 0;
    }
    if (choices.empty()) return false;
    const DeadBranches branches(context_.graph(), std::move(choices));
    if (branches.choices().empty()) return false;

    const auto is_chosen = [&](const Node* node) { return branches.choices().contains(node); };
    rewriter_.Begin("remove_dead_branch", **std::ranges::find_if(nodes, is_chosen));
    NodeList dead;
    for (const Node* node : nodes) {
      if (branches.IsDead(*node)) {
        dead.push_back(node);
      } else if (IsMerge(node->op())) {
        DropDeadInputs(*node, branches);
      }
    }
    rewriter_.Erase(dead);
    for (const Node* node : nodes) {
      if (node->erased() || !is_chosen(node)) continue;
      WaitInPlaceOf(*node, node->input(1));
      rewriter_.ReplaceAllUsesWith(node->output(1), node->output(0));
      PassOn(*node, node->input(0));
    }
    rewriter_.EraseOrphans();
    return true;
  }

  void PassOn(const Node& node, Value value) {
    const bool is_ref = node.output_is_ref() && value.node->output_is_ref(value.port);
    rewriter_.Redefine(
        node, Typed(is_ref ? Op::kRefIdentity : Op::kIdentity, node.output_type(), {value}));
  }

  void DropDeadInputs(const Node& merge, const DeadBranches& branches) {
    std::vector<Value> live;
    for (const Input& input : merge.inputs()) {
      if (!branches.IsDead(input)) live.push_back(input);
    }
    if (std::ssize(live) == merge.input_count()) return;
    // Unlike an Identity, a Merge runs even if what it waits for does not.
    if (live.size() == 1 && merge.controls().empty()) return PassOn(merge, live[0]);
    Operation smaller = Typed(merge.op(), merge.output_type(), live);
    smaller.attrs.push_back({"N", AttrValue::Int(std::ssize(live))});
    rewriter_.Redefine(merge, std::move(smaller));
  }

  // If or Case on a constant => a call of the function that it would choose.
  bool FoldChoiceOfFunction(const Node& node) {
    const Value condition = node.input(0);
    const std::optional<int64_t> choice = Condition(condition);
    if (!choice) return false;
    const bool is_if = node.op() == Op::kIf || node.op() == Op::kStatelessIf;
    rewriter_.Begin("choose_branch", node);
    const absl::string_view attr = !is_if         ? "branches"
                                   : *choice != 0 ? "then_branch"
                                                  : "else_branch";
    if (!TurnIntoCall(node, attr, *choice, rewriter_)) return false;
    WaitInPlaceOf(node, condition);
    return true;
  }

  bool FoldSelect(const Node& node, const ControlFlow& flow) {
    const std::optional<int64_t> choice = Condition(node.input(0));
    if (!choice) return false;
    const Value chosen = node.input(*choice != 0 ? 1 : 2);
    const Value other = node.input(*choice != 0 ? 2 : 1);
    // Unlike a branch, the other side does run, and SelectV2 broadcasts to its shape.
    if (flow.HasGuard(*other.node, kWritesState)) return false;
    if (node.op() == Op::kSelectV2 && shapes_.RankOf(other) != 0 &&
        !SymbolicallyEqual(BroadcastSymbolically(shapes_.Of(chosen), shapes_.Of(other)),
                           shapes_.Of(chosen))) {
      return false;
    }
    // Only the other side may be in a branch, which would keep the result in it too. What
    // enters a loop is there even in the turn that ends it, when the body is not.
    if (flow.HasGuard(*other.node, kInControlFlow) &&
        (!flow.HasGuard(*chosen.node, kInControlFlow) || IsEnter(chosen.node->op()))) {
      return false;
    }
    rewriter_.Begin("choose_value", node);
    WaitInPlaceOf(node, node.input(0));
    Forward(node, chosen, node.output_type(), rewriter_);
    return true;
  }

  PassContext& context_;
  Rewriter& rewriter_;
  Constants& constants_;
  Shapes& shapes_;
};

}  // namespace

absl::Status FoldBranches(PassContext& context) {
  for (int round = 0;
       round < context.resources().limits.max_nesting && HasTrait(context.graph(), kChooses);
       ++round) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    GF_ASSIGN_OR_RETURN(const bool folded, Round(context).Run());
    if (!folded) break;
  }
  return absl::OkStatus();
}

}  // namespace graphfold
