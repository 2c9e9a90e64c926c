// The first sweep visits every node, producers first. Each later one visits only the nodes that
// the sweep before edited, and their neighbours. After Identity(Identity(x)) has lost one node,
// for example, its reader and x come up again, and nothing else does. A rule may look further than
// a node's neighbours, so the end is a sweep over every node that finds nothing to do.

#include "passes/rewrite/rules.h"

#include <algorithm>
#include <bitset>

#include "absl/cleanup/cleanup.h"

namespace graphfold {
namespace {

// Rules that undo one another would never end. Real graphs take three or four sweeps.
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
  const auto sweep = [&](const NodeList& worklist) {
    for (const Node* node : worklist) {
      if (node->erased() || !has_rule(node->op())) continue;
      GF_RETURN_IF_ERROR(context.CheckLimits());
      ApplyFirstRule(rules, *node, context);
    }
    return absl::OkStatus();
  };
  for (int sweeps = 0; sweeps < kMostSweeps; ++sweeps) {
    const size_t rewrites = context.rewriter().journal().count();
    GF_RETURN_IF_ERROR(sweep(context.graph().ProducersFirst()));
    if (context.rewriter().journal().count() == rewrites) break;
    for (NodeList changed = edited.Take(); !changed.empty() && sweeps < kMostSweeps; ++sweeps) {
      GF_RETURN_IF_ERROR(sweep(WithNeighbours(changed)));
      changed = edited.Take();
    }
    context.RenewControlFlow();
  }
  return absl::OkStatus();
}

}  // namespace graphfold
