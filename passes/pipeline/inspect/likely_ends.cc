#include "passes/pipeline/inspect/likely_ends.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"

namespace graphfold {
namespace {

// Whether `node` may fill a table that it takes. `from_outside` marks what depends on a
// checkpoint, as a saver's import does, or on a feed.
bool FillsTable(const Node& node, const std::vector<bool>& from_outside) {
  const absl::string_view op = NameOf(node.op());
  // The path of a vocabulary is often fed.
  if (absl::StartsWith(op, "InitializeTable")) return true;
  const bool may_fill =
      absl::StartsWith(op, "LookupTableImport") || node.op() == Op::kStatefulPartitionedCall;
  return may_fill && !from_outside[node.id()];
}

std::vector<bool> RestoredOrFedIntoCalls(const Graph& graph) {
  std::vector<bool> marked(graph.id_limit());
  for (const Node* node : graph.ProducersFirst()) {
    const bool is_call = node->op() == Op::kStatefulPartitionedCall;
    marked[node->id()] =
        absl::StartsWith(NameOf(node->op()), "Restore") ||
        std::ranges::any_of(node->inputs(), [&](const Input& input) {
          return marked[input.node->id()] || (is_call && HasTrait(*input.node, kTakesFeed));
        });
  }
  return marked;
}

// The op that runs all of `initializers` and nothing else, such as init_all_tables, or null.
const Node* GroupOf(const NodeList& initializers) {
  for (const Link& user : initializers.front()->control_users()) {
    const Node& group = *user.node;
    if (group.op() == Op::kNoOp &&
        std::ranges::is_permutation(NodesOf(group.controls()), initializers)) {
      return &group;
    }
  }
  return nullptr;
}

// Whether `value` is a uniform draw, which may have been scaled and shifted to its range.
bool IsUniformSample(Value value) {
  const Node* node = value.node;
  if (HasTrait(node->op(), kAdds)) node = node->input(0).node;
  if (node->op() == Op::kMul) node = node->input(0).node;
  return HasTrait(*node, kDrawsUniform);
}

// A dropout's mask is Floor(keep + draw) or draw >= rate. Gives the value at `use` that keeps all.
std::optional<int> ValueThatKeepsAll(const Link& use) {
  const Node& node = *use.node;
  if (node.op() == Op::kGreaterEqual && use.slot == 1 && IsUniformSample(node.input(0))) return 0;
  const auto is_floor = [](const Link& next) { return next.node->op() == Op::kFloor; };
  if (HasTrait(node.op(), kAdds) && IsUniformSample(node.input(1 - use.slot)) &&
      std::ranges::any_of(node.uses(), is_floor)) {
    return 1;
  }
  return std::nullopt;
}

bool SubtractsFromOne(const Link& use, Constants& constants) {
  if (use.node->op() != Op::kSub || use.slot != 1) return false;
  const std::optional<Tensor> first = constants.TensorOf(use.node->input(0));
  return first && first->shape().empty() && IsFloating(first->dtype()) && first->DoubleAt(0) == 1;
}

bool IsCondition(const Link& use, bool known_scalar) {
  const Op op = use.node->op();
  if (IsSwitch(op)) return use.slot == 1;
  const bool selects = op == Op::kSelect || op == Op::kSelectV2;
  return use.slot == 0 && (op == Op::kIf || op == Op::kStatelessIf || (selects && known_scalar));
}

bool ForwardsValue(const Link& use) {
  const Op op = use.node->op();
  return use.slot == 0 && (op == Op::kIdentity || op == Op::kCast || op == Op::kSqueeze ||
                           op == Op::kLogicalNot || IsEnter(op) || IsSwitch(op));
}

}  // namespace

NodeList TableInitializers(const Graph& graph, const std::vector<bool>& needed) {
  const std::vector<bool> from_outside = RestoredOrFedIntoCalls(graph);
  const auto is_needed_table = [&](const Input& input) {
    return needed[input.node->id()] && absl::StrContains(NameOf(input.node->op()), "HashTable");
  };
  NodeList initializers = graph.Nodes();
  std::erase_if(initializers, [&](const Node* node) {
    return needed[node->id()] || !FillsTable(*node, from_outside) ||
           std::ranges::none_of(node->inputs(), is_needed_table);
  });
  const Node* group = initializers.empty() ? nullptr : GroupOf(initializers);
  return group == nullptr ? initializers : NodeList{group};
}

std::optional<int> ValueWithoutDropout(const Node& placeholder, Constants& constants,
                                       Shapes& shapes) {
  if (shapes.RankOf(placeholder.output()) > 0) return std::nullopt;
  // Each node holds the placeholder's value or, if it is flagged, one minus that.
  std::vector<std::pair<const Node*, bool>> pending = {{&placeholder, false}};
  while (!pending.empty()) {
    const auto [node, is_complement] = pending.back();
    pending.pop_back();
    for (const Link& use : node->uses()) {
      if (const auto value = ValueThatKeepsAll(use)) return is_complement ? 1 - *value : *value;
      if (ForwardsValue(use)) pending.emplace_back(use.node, is_complement);
      if (SubtractsFromOne(use, constants)) pending.emplace_back(use.node, !is_complement);
    }
  }
  return std::nullopt;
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
      if (IsCondition(use, rank.has_value())) ++branches;
      if (ForwardsValue(use)) pending.push_back(use.node);
    }
  }
  return branches;
}

}  // namespace graphfold
