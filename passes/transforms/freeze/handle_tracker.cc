#include "passes/transforms/freeze/handle_tracker.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/base/errors.h"
#include "passes/ops/op_record.h"
#include "passes/transforms/control_flow/call_edits.h"

namespace graphfold {
namespace {

std::string NeedsHandle(const Node& node) {
  return absl::StrCat(Quoted(node.name()), " (", node.op_name(), ") writes it or needs its handle");
}

// A function's results keep their original numbers, some of which may have gone.
int IndexOf(const Node& result, const Body& body) {
  const auto index = [](const Node* node) { return *node->IntAttr("index"); };
  const auto place = std::ranges::lower_bound(body.results, index(&result), {}, index);
  return static_cast<int>(place - body.results.begin());
}

}  // namespace

bool TakesNoReference(const OpDef& def) {
  return def.op != Op::kNotInTable && std::ranges::none_of(def.inputs, &ArgDef::is_ref);
}

absl::Span<const Link> HandleTracker::ReadersOf(Value value) {
  if (value.node->output_count() == 1) return value.node->uses();
  const auto [entry, is_new] = readers_.try_emplace(value.node);
  if (is_new) {
    for (const Link& use : value.node->uses())
      entry->second[use.node->input(use.slot).port].push_back(use);
  }
  return entry->second[value.port];
}

// NOLINTBEGIN(misc-no-recursion): bounded by the limit on nesting.
std::string HandleTracker::ObstacleIn(const CallSite& site, int index, DType dtype, int depth) {
  if (index < 0 || depth == max_nesting_ || !HasBodies(site, *module_))
    return NeedsHandle(*site.node);
  for (size_t i = 0; i < site.callees.size(); ++i) {
    const Function& callee = *site.callees[i];
    const Body& body = **callee.body;
    if (body.arguments[index]->output_type() != DType::kResource)
      return absl::StrCat("the function ", Quoted(callee.name), " declares another type for it");
    const auto [entry, is_new] = arguments_.try_emplace({&callee, index, dtype});
    Uses& uses = entry->second;
    if (is_new) {
      // This stands while the function is followed, in case it calls itself.
      uses.obstacle = NeedsHandle(*site.node);
      uses = Follow(*body.arguments[index], dtype, &body, depth + 1);
    }
    if (!uses.obstacle.empty()) return uses.obstacle;
    // The body of a loop must return the handle in its place, and no other function may.
    if (uses.returned_at != (site.IsLoopBody(i) ? std::vector{index} : std::vector<int>()))
      return absl::StrCat("the function ", Quoted(callee.name), " passes its handle on");
  }
  return "";
}

std::string HandleTracker::Receive(const Link& use, DType dtype, int depth,
                                   std::vector<Value>& outputs) {
  const Node& node = *use.node;
  if (const std::optional<CallSite> site = CallSite::Of(node, module_->library)) {
    if (site->is_loop) outputs.push_back(node.output(use.slot));
    return ObstacleIn(*site, use.slot - site->first_argument, dtype, depth);
  }
  if (node.op() == Op::kIdentityN) {
    outputs.push_back(node.output(use.slot));
    return "";
  }
  const ValueForm& form = RecordOf(node.op()).on_value;
  if (form.op == Op::kNotInTable || (use.slot != 0 && !IsMerge(node.op())) ||
      node.TypeAttr("dtype").value_or(dtype) != dtype) {
    return NeedsHandle(node);
  }
  for (int port = 0; port < form.handles_out; ++port) outputs.push_back(node.output(port));
  return "";
}

HandleTracker::Uses HandleTracker::Follow(const Node& source, DType dtype, const Body* body,
                                          int depth) {
  const bool is_reference = source.output_is_ref();
  Uses uses;
  absl::flat_hash_set<Value> handles;
  for (std::vector<Value> worklist = {source.output()}; !worklist.empty();) {
    const Value handle = worklist.back();
    worklist.pop_back();
    const bool is_new = handles.insert(handle).second;
    if (!is_new) continue;
    const Node& holder = *handle.node;
    if (body == nullptr && !is_reference && (holder.fed() || holder.requested(handle.port)))
      return {absl::StrCat("its handle ", Quoted(holder.name()), " is fed or fetched")};
    for (const Link& use : ReadersOf(handle)) {
      const Node& node = *use.node;
      if (body == nullptr && !needed_.empty() && !needed_[node.id()]) continue;
      if (is_reference && TakesNoReference(node.def())) continue;
      if (is_reference && node.op() == Op::kNotInTable) return {NeedsHandle(node)};
      uses.receivers.push_back(&node);
      if (body != nullptr && node.op() == Op::k_Retval) {
        uses.returned_at.push_back(IndexOf(node, *body));
        continue;
      }
      uses.obstacle = Receive(use, dtype, depth, worklist);
      if (!uses.obstacle.empty()) return uses;
    }
  }
  // A Merge can take the value only if each of its inputs is this variable.
  const auto is_handle = [&](Value input) { return handles.contains(input); };
  for (const Node* node : uses.receivers) {
    if (IsMerge(node->op()) && !std::ranges::all_of(node->inputs(), is_handle))
      return {NeedsHandle(*node)};
  }
  return uses;
}
// NOLINTEND(misc-no-recursion)

}  // namespace graphfold
