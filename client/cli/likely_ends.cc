#include "client/cli/likely_ends.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace graphfold {
namespace {

bool IsResult(const Node& node) {
  return node.is_sink() && node.output_count() != 0 && node.input_count() > 0 &&
         !IsPlaceholder(node.op());
}

bool IsDebris(const Node& node) {
  const bool names_branch = node.op() == Op::kIdentity && IsSwitch(node.input(0).node->op());
  return names_branch || IsControlFlow(node.op()) ||
         absl::StrContains(NameOf(node.op()), "Summary") ||
         std::ranges::any_of(node.def().inputs, &ArgDef::is_ref);
}

// Marks, by id, the nodes whose value depends on a plain placeholder.
std::vector<bool> FedByPlaceholders(const Graph& graph) {
  std::vector<bool> marked(graph.id_limit());
  NodeList pending = graph.Nodes();
  std::erase_if(pending, [](const Node* node) {
    return !IsPlaceholder(node->op()) || node->input_count() > 0;
  });
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    for (const Link& use : node.uses()) {
      if (!marked[use.node->id()]) pending.push_back(use.node);
      marked[use.node->id()] = true;
    }
  }
  return marked;
}

bool Chooses(const Link& use, bool known_scalar) {
  const Op op = use.node->op();
  if (IsSwitch(op)) return use.slot == 1;
  const bool selects = op == Op::kSelect || op == Op::kSelectV2;
  return use.slot == 0 && (op == Op::kIf || op == Op::kStatelessIf || (selects && known_scalar));
}

bool HandsOn(const Link& use) {
  const Op op = use.node->op();
  return use.slot == 0 && (op == Op::kIdentity || op == Op::kCast || op == Op::kSqueeze ||
                           op == Op::kLogicalNot || IsEnter(op) || IsSwitch(op));
}

}  // namespace

NodeList LikelyOutputs(const Graph& graph) {
  NodeList outputs = graph.Nodes();
  // Each test narrows the choice, unless it would leave nothing.
  const auto prefer = [&](const auto& test) {
    if (std::ranges::any_of(outputs, test))
      std::erase_if(outputs, [&](const Node* node) { return !test(node); });
  };
  std::erase_if(outputs, [](const Node* node) { return !IsResult(*node); });
  const std::vector<bool> varies = FedByPlaceholders(graph);
  prefer([&](const Node* node) { return varies[node->id()]; });
  prefer([](const Node* node) { return !IsDebris(*node); });
  return outputs;
}

size_t BranchesDrivenBy(const Node& placeholder, Shapes& shapes) {
  const std::optional<int> rank = shapes.RankOf(placeholder.output());
  if (rank > 0) return 0;
  size_t branches = 0;
  // Each of these has one way in, so none is met twice.
  NodeList pending = {&placeholder};
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    for (const Link& use : node.uses()) {
      if (Chooses(use, rank.has_value())) ++branches;
      if (HandsOn(use)) pending.push_back(use.node);
    }
  }
  return branches;
}

}  // namespace graphfold
