#include "passes/transforms/control_flow/inlining_policy.h"

#include <algorithm>
#include <vector>

#include "passes/analysis/call_site.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

// Inlining may make this many nodes, or this many times as many as the functions store.
constexpr size_t kAlwaysAffordableNodes = 100'000;
constexpr size_t kLargestGrowth = 8;
// Counting stops here, which is also the growth of a recursive function.
constexpr size_t kEndless = size_t{1} << 40;

bool IsMarkedToStay(Function& function) {
  return HasFlag(function, "_noinline") || HasFlag(function, "_XlaMustCompile");
}

// Keras has each grouped convolution compiled, because CPUs once had no kernel for
// one. For two dimensions with the channels last, they now do.
bool OnlyConvolves(const Graph& graph) {
  using enum Op;
  const auto belongs = [](Op op) {
    return op == kConv2D || op == kConst || op == kNoOp || op == kReadVariableOp || op == k_Arg ||
           op == k_Retval || (HasTrait(op, kReshapes) && op != kReshape);
  };
  if (graph.Count(kConv2D) != 1 || !std::ranges::all_of(graph.Ops(), belongs)) return false;
  const NodeList nodes = graph.Nodes();
  return (*std::ranges::find(nodes, kConv2D, &Node::op))->StringAttr("data_format") == "NHWC";
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): bounded by the limit on nesting.
size_t InliningPolicy::GrowthOf(Function& function, int depth) {
  if (depth == max_nesting_) return 0;
  const auto [known, is_new] = growth_.try_emplace(&function, kEndless);
  if (!is_new) return known->second;
  const Body* body = IsMarkedToStay(function) ? nullptr : BodyOf(function, *module_);
  size_t total = 0;
  if (body != nullptr) {
    total = body->graph.size();
    // A branch may yet be decided, and then be inlined too.
    for (const CallSite& site : CallSitesOf(body->graph, module_->library)) {
      if (site.is_loop) continue;
      size_t largest = 0;
      for (Function* callee : site.callees)
        largest = std::max(largest, GrowthOf(*callee, depth + 1));
      total = std::min(total + largest, kEndless);
    }
  }
  growth_[&function] = total;
  return total;
}

void InliningPolicy::WeighGrowth(const NodeList& calls) {
  std::vector<Function*> worklist;
  size_t growth = 0;
  for (const Node* call : calls) {
    Function* callee = PlainCallee(*call, module_->library);
    if (too_large_.contains(callee)) continue;
    worklist.push_back(callee);
    growth = std::min(growth + GrowthOf(*callee, 0), kEndless);
  }
  if (growth <= kAlwaysAffordableNodes) return;
  absl::flat_hash_set<const Function*> involved;
  size_t stored = 0;
  while (!worklist.empty()) {
    Function& function = *worklist.back();
    worklist.pop_back();
    const bool is_new = involved.insert(&function).second;
    const Body* body = is_new ? BodyOf(function, *module_) : nullptr;
    if (body == nullptr) continue;
    stored += body->graph.size();
    for (const CallSite& site : CallSitesOf(body->graph, module_->library))
      worklist.insert(worklist.end(), site.callees.begin(), site.callees.end());
  }
  if (growth > kLargestGrowth * stored) too_large_.merge(involved);
}

// Such a node finds its state by its own name, which inlining would change.
bool InliningPolicy::OwnsState(Function& function, const Body& body) {
  const auto [entry, is_new] = owns_state_.try_emplace(&function);
  if (is_new) {
    entry->second = std::ranges::any_of(body.graph.Nodes(), [](const Node* node) {
      return node->def().stateful && node->StringAttr("shared_name") == "";
    });
  }
  return entry->second;
}

const char* InliningPolicy::Obstacle(const Node& call, Function& callee, const Body& body) {
  if (call.fed()) return "it is an input";
  const bool stays = call.BoolAttr("_XlaMustCompile") == true
                         ? !OnlyConvolves(body.graph)
                         : IsMarkedToStay(callee) || call.BoolAttr("_noinline") == true;
  if (stays) return "its function is marked to be compiled or kept whole";
  if (too_large_.contains(&callee)) return "inlining would multiply the size of the graph";
  return OwnsState(callee, body) ? "its function has state of its own" : nullptr;
}

}  // namespace graphfold
