// The first sweep visits every node, producers first. Each later one visits only the nodes that
// the sweep before edited, and their neighbours. After Identity(Identity(x)) has lost one node,
// for example, its reader and x come up again, and nothing else does.

#include "passes/rewrite/rules.h"

#include <algorithm>
#include <bitset>

#include "absl/cleanup/cleanup.h"

namespace graphfold {
namespace {

// Rules that undo one another would never end. Real graphs take two or three sweeps.
constexpr int kMostSweeps = 64;

bool StartsFrom(const Rule& rule, Op op) { return std::ranges::count(rule.roots, op) > 0; }

void ApplyFirstRule(absl::Span<const Rule> rules, const Node& node, PassContext& context) {
  for (const Rule& rule : rules) {
    if (!StartsFrom(rule, node.op())) continue;
    context.rewriter().Begin(rule.name, node);
    if (rule.apply(node, context)) return context.rewriter().EraseOrphans();
  }
}

NodeList WithNeighbours(const NodeList& edited) {
  EditedNodes nodes;
  for (const Node* node : edited) {
    for (const Input& input : node->inputs()) nodes.WillEdit(*input.node);
    nodes.WillEdit(*node);
    for (const Link& use : node->uses()) nodes.WillEdit(*use.node);
  }
  return nodes.Take();
}

}  // namespace

absl::Status ApplyRules(absl::Span<const Rule> rules, PassContext& context) {
  std::bitset<static_cast<size_t>(Op::kNotInTable) + 1> roots;
  for (const Rule& rule : rules) {
    for (const Op op : rule.roots) roots.set(static_cast<size_t>(op));
  }
  const auto has_rule = [&roots](Op op) { return roots[static_cast<size_t>(op)]; };
  if (std::ranges::none_of(context.graph().Ops(), has_rule)) return absl::OkStatus();
  EditedNodes edited;
  context.rewriter().AddListener(edited);
  const absl::Cleanup stop_listening = [&] { context.rewriter().RemoveListener(edited); };
  NodeList worklist = context.graph().ProducersFirst();
  for (int sweep = 0; sweep < kMostSweeps && !worklist.empty(); ++sweep) {
    for (const Node* node : worklist) {
      if (node->erased() || !has_rule(node->op())) continue;
      GF_RETURN_IF_ERROR(context.CheckLimits());
      ApplyFirstRule(rules, *node, context);
    }
    worklist = WithNeighbours(edited.Take());
  }
  return absl::OkStatus();
}

}  // namespace graphfold
