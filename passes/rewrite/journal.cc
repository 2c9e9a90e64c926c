#include "passes/rewrite/journal.h"

#include <algorithm>
#include <utility>

namespace graphfold {
namespace {

// A name in a diff has a record here, a string in the report, and a copy on the wire.
size_t CostOf(absl::string_view name) {
  constexpr size_t kRecordBytes = 96;
  return kRecordBytes + 2 * name.size();
}

}  // namespace

Journal::NodeState Journal::StateOf(const Node& node) {
  NodeState state{node.name(), node.op_name(), {}};
  for (const Input& input : node.inputs().subspan(0, kMostInputs)) {
    state.inputs.push_back({input.node->name(), input.port});
  }
  for (const Link& control : node.controls().subspan(0, kMostInputs - state.inputs.size())) {
    state.inputs.push_back({control.node->name(), TensorName::kControlPort});
  }
  meter_.Charge(CostOf(state.name) + CostOf(state.op));
  for (const TensorName& input : state.inputs) meter_.Charge(CostOf(input.node));
  return state;
}

void Journal::Begin(absl::string_view rule, absl::string_view subject) {
  Close();
  open_.rule = rule;
  open_.subject = subject;
}

void Journal::EditingGraph() {
  if (!open_edited_) ++count_;
  open_edited_ = true;
}

void Journal::Added(const Node& node) {
  EditingGraph();
  if (!keep_diffs_) return;
  change_of_.emplace(&node, touched_.size());
  touched_.push_back(&node);
  open_.changes.emplace_back();
}

void Journal::Editing(const Node& node, absl::string_view attribute) {
  EditingGraph();
  if (!keep_diffs_) return;
  const auto [entry, is_new] = change_of_.try_emplace(&node, touched_.size());
  if (is_new) {
    touched_.push_back(&node);
    open_.changes.push_back({.before = StateOf(node)});
  }
  auto& attributes = open_.changes[entry->second].attributes;
  if (!attribute.empty() && std::ranges::find(attributes, attribute) == attributes.end()) {
    meter_.Charge(CostOf(attribute));
    attributes.push_back(attribute);
  }
}

void Journal::Close() {
  const bool was_edited = std::exchange(open_edited_, false);
  if (!was_edited || !keep_diffs_) return;
  for (size_t i = 0; i < touched_.size(); ++i) {
    if (!touched_[i]->erased()) open_.changes[i].after = StateOf(*touched_[i]);
  }
  std::erase_if(open_.changes,
                [](const Change& change) { return !change.before && !change.after; });
  meter_.Charge(CostOf(open_.rule) + CostOf(open_.subject));
  rewrites_.push_back({open_.rule, open_.subject, std::exchange(open_.changes, {})});
  touched_.clear();
  change_of_.clear();
}

}  // namespace graphfold
