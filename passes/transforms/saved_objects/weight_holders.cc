#include "passes/transforms/saved_objects/weight_holders.h"

#include <algorithm>
#include <optional>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "passes/io/graph_def/function_summary.h"
#include "passes/ops/op_record.h"
#include "passes/transforms/control_flow/call_edits.h"

namespace graphfold {
namespace {

// In a graph with Enter and Switch nodes, a new value would lie outside its reader's frame.
bool TakesNewArguments(const CallSite& site, const Graph& graph, const Module& module) {
  return HasBodies(site, module) && !HasTrait(graph, kControlFlow);
}

const Graph& GraphOf(const Function* function, const Module& module) {
  return function == nullptr ? module.graph : (*function->body)->graph;
}

// The main graph, as null, `roots`, and the functions that those can hand more arguments to.
std::vector<Function*> CalledFunctions(absl::Span<Function* const> roots, const Module& module,
                                       NodeList& other_nodes) {
  std::vector<Function*> functions = {nullptr};
  functions.insert(functions.end(), roots.begin(), roots.end());
  absl::flat_hash_set<const Function*> seen(functions.begin(), functions.end());
  for (size_t i = 0; i < functions.size(); ++i) {
    const Graph& graph = GraphOf(functions[i], module);
    for (const Node* node : graph.Nodes()) {
      const std::optional<CallSite> site = CallSite::Of(*node, module.library);
      if (!site || !TakesNewArguments(*site, graph, module)) {
        other_nodes.push_back(node);
        continue;
      }
      std::ranges::copy_if(site->callees, std::back_inserter(functions),
                           [&](const Function* callee) { return seen.insert(callee).second; });
    }
  }
  return functions;
}

}  // namespace

// A function must keep its arguments if anything but such a call names it, as a dataset does.
std::vector<WeightHolder> WeightHoldersOf(absl::Span<Function* const> roots, const Module& module,
                                          WeightIndex& weights) {
  NodeList other_nodes;
  const std::vector<Function*> functions = CalledFunctions(roots, module, other_nodes);
  std::vector<std::string> fixed_roots = module.library.exported;
  for (const Function* root : roots) std::erase(fixed_roots, root->name);
  absl::flat_hash_set<const Function*> fixed;
  const auto is_fixed = [&](const Function* function) { return fixed.contains(function); };
  // The functions of one branch or loop take the same arguments, so one that is fixed fixes all.
  for (size_t known = 0;; known = fixed.size()) {
    for (const Function* each : FunctionsReachedFrom(module.library, other_nodes, fixed_roots))
      fixed.insert(each);
    if (fixed.size() == known) break;
    for (const Function* function : functions) {
      for (const CallSite& site : CallSitesOf(GraphOf(function, module), module.library)) {
        if (std::ranges::any_of(site.callees, is_fixed)) other_nodes.push_back(site.node);
      }
    }
  }

  std::vector<WeightHolder> holders;
  for (Function* function : functions) {
    if (is_fixed(function)) continue;
    const Graph& graph = GraphOf(function, module);
    WeightHolder& holder =
        holders.emplace_back(WeightHolder{function, {}, CallSitesOf(graph, module.library)});
    std::erase_if(holder.sites,
                  [&](const CallSite& site) { return is_fixed(site.callees.front()); });
    const bool has_frames = HasTrait(graph, kControlFlow);
    for (const Node* node : graph.Nodes()) {
      // A buffer that is written in place must be the node's own.
      if (HoldsWeights(*node) && !node->overwritten() && (!has_frames || IsFreeConstant(*node)))
        holder.constants.emplace_back(node, weights.NumberOf(*node->value()));
    }
  }
  return holders;
}

}  // namespace graphfold
