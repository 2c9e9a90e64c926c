#include "passes/analysis/call_site.h"

#include <utility>

#include "passes/ops/op_record.h"

namespace graphfold {

std::optional<CallSite> CallSite::Of(const Node& node, const Library& library) {
  if (node.op() == Op::kNotInTable) {
    Function* callee = library.Find(node.op_name());
    if (callee == nullptr) return std::nullopt;
    return CallSite{.node = &node, .callees = {callee}};
  }
  if (!HasTrait(node, kCallsFunctions)) return std::nullopt;
  const CallForm& form = RecordOf(node.op()).call;
  CallSite site{&node, form.first_argument, HasTrait(node, kLoops)};
  for (const absl::string_view name : form.callee_attrs) {
    const AttrValue* attr = node.attr(name);
    if (attr == nullptr || attr->callees().empty()) return std::nullopt;
    // Only a Case has a list of them.
    if (attr->callees().size() > 1 && name != "branches") return std::nullopt;
    for (const std::string& callee : attr->callees()) {
      site.callees.push_back(library.Find(callee));
      if (site.callees.back() == nullptr) return std::nullopt;
    }
  }
  return site;
}

Function* PlainCallee(const Node& node, const Library& library) {
  if (HasTrait(node, kChooses | kLoops)) return nullptr;
  const std::optional<CallSite> site = CallSite::Of(node, library);
  return site ? site->callees.front() : nullptr;
}

std::vector<CallSite> CallSitesOf(const Graph& graph, const Library& library) {
  std::vector<CallSite> sites;
  const bool may_call = graph.Has(Op::kNotInTable) || HasTrait(graph, kCallsFunctions);
  if (!may_call || library.functions().empty()) return sites;
  for (const Node* node : graph.ProducersFirst()) {
    std::optional<CallSite> site = CallSite::Of(*node, library);
    if (site) sites.push_back(*std::move(site));
  }
  return sites;
}

}  // namespace graphfold
