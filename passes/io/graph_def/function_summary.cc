#include "passes/io/graph_def/function_summary.h"

#include <algorithm>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/io/graph_def/function_signature.h"

namespace graphfold {
namespace {

template <typename Visit>
void ForEachMention(absl::string_view op, absl::Span<const Attr> attrs, Visit visit) {
  visit(op);
  for (const Attr& attr : attrs) {
    std::ranges::for_each(attr.value.functions(), visit);
    if (const auto text = attr.value.AsString()) visit(*text);
  }
}

using Names = absl::flat_hash_set<absl::string_view>;

// Of functions, and of ops with a gradient in the library. Nothing if a function is damaged.
std::optional<Names> NeededNames(const Library& library, const NodeList& nodes,
                                 absl::Span<const std::string> roots) {
  absl::flat_hash_map<absl::string_view, std::vector<absl::string_view>> gradients;
  for (const Gradient& entry : library.gradients) gradients[entry.of].push_back(entry.function);
  Names needed;
  std::vector<absl::string_view> worklist;
  const auto need = [&](absl::string_view name) {
    if (library.Find(name) == nullptr && !gradients.contains(name)) return;
    const bool is_new = needed.insert(name).second;
    if (is_new) worklist.push_back(name);
  };
  for (const Node* node : nodes) ForEachMention(node->op_name(), node->attrs(), need);
  std::ranges::for_each(roots, need);
  while (!worklist.empty()) {
    const absl::string_view name = worklist.back();
    worklist.pop_back();
    if (const auto entry = gradients.find(name); entry != gradients.end()) {
      std::ranges::for_each(entry->second, need);
    }
    Function* function = library.Find(name);
    if (function == nullptr) continue;
    if (SummaryOf(*function).is_damaged) return std::nullopt;
    std::ranges::for_each(SummaryOf(*function).mentions, need);
  }
  return needed;
}

}  // namespace

const FunctionSummary& SummaryOf(Function& function) {
  if (function.summary) return *function.summary;
  FunctionSummary& summary = function.summary.emplace();
  Names mentions;
  const auto add = [&](absl::string_view op, absl::Span<const Attr> attrs) {
    ++summary.nodes;
    ++summary.op_counts[op];
    ForEachMention(op, attrs, [&](absl::string_view name) { mentions.insert(name); });
    const AttrValue* value = op == "Const" ? FindAttr(attrs, "value") : nullptr;
    if (value != nullptr && value->AsTensor() != nullptr)
      summary.weight_bytes += value->AsTensor()->stored_bytes();
  };
  absl::StatusOr<std::vector<StoredNode>> stored = std::vector<StoredNode>();
  if (const Body* body = function.body ? function.body->get() : nullptr) {
    for (const Node* node : body->graph.Nodes()) {
      if (body->Computes(*node)) add(node->op_name(), node->attrs());
    }
  } else {
    stored = ReadFunctionNodes(function);
  }
  summary.is_damaged = !stored.ok();
  if (summary.is_damaged) return summary;
  for (const StoredNode& node : *stored) add(node.op, node.attrs);
  // A function names its forward or backward twin in a string, and a copy has none.
  for (const auto& [key, attr] : HeadOf(function).attr()) {
    if (!function.is_copy) mentions.insert(attr.s());
  }
  for (const absl::string_view name : mentions) summary.mentions.emplace_back(name);
  return summary;
}

std::vector<Function*> FunctionsReachedFrom(const Library& library, const NodeList& nodes,
                                            absl::Span<const std::string> roots) {
  std::vector<Function*> functions = library.functions();
  const std::optional<Names> needed = NeededNames(library, nodes, roots);
  if (!needed) return functions;
  std::erase_if(functions, [&](const Function* each) { return !needed->contains(each->name); });
  return functions;
}

std::vector<Function*> ReachableFunctions(const Module& module) {
  if (module.library.functions().empty()) return {};
  return FunctionsReachedFrom(module.library, module.graph.Nodes(), module.library.exported);
}

bool DropUnreachableFunctions(Module& module) {
  if (module.library.functions().empty()) return false;
  const std::optional<Names> needed =
      NeededNames(module.library, module.graph.Nodes(), module.library.exported);
  const auto is_needed = [&](absl::string_view name) { return needed->contains(name); };
  if (!needed || std::ranges::all_of(module.library.functions(), is_needed, &Function::name))
    return false;
  module.library.KeepOnly(is_needed);
  return true;
}

}  // namespace graphfold
