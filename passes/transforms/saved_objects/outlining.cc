#include "passes/transforms/saved_objects/outlining.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "passes/io/saved_model/saved_state.h"

namespace graphfold {
namespace {

constexpr char kSuffix[] = "_optimized";

absl::Status EndsChanged() {
  return ObjectsCannotStay("the passes changed what its methods take or give");
}

// Inlining put the name of the call before that of each node.
absl::string_view WithoutScope(absl::string_view name, absl::string_view call) {
  absl::string_view rest = name;
  const bool is_scoped = absl::ConsumePrefix(&rest, call) && absl::ConsumePrefix(&rest, "/");
  if (is_scoped && !rest.empty() && absl::ascii_isalnum(rest.front())) return rest;
  return name == call ? "result" : name;
}

class Outliner {
 public:
  Outliner(const LiftedObjects& lifted, Model& model) : lifted_(lifted), model_(model) {
    for (const auto& [id, value] : lifted.captures) {
      const Node& node = *value.node;
      const bool is_left = !node.erased() && (node.fed() || HasTrait(node, kIsVariable));
      if (is_left && lifted.capture_parameters.contains(id)) object_of_[&node] = id;
    }
  }

  absl::StatusOr<OutlinedEntry> Outline(const Entry& entry, const Resources& resources) {
    const Node* call = model_.graph.Find(entry.call);
    if (call == nullptr) return EndsChanged();
    GF_ASSIGN_OR_RETURN(const Region region, RegionOf(*call, entry));
    GF_RETURN_IF_ERROR(resources.claim_nodes(region.nodes.size()));
    const std::vector<DType> core_types = ResultTypesOf(*entry.core);
    for (const int port : entry.ports) {
      if (call->output_type(port) != core_types[port]) return EndsChanged();
    }
    // A result that is optimized again does not pile up suffixes.
    const std::string& core = entry.core->name;
    Function& function =
        AddFunction(absl::StrCat(core.substr(0, core.rfind(kSuffix)), kSuffix), model_);
    EditGraphOf(&function, model_,
                [&](Rewriter& rewriter) { Fill(function, entry, region, rewriter); });
    return OutlinedEntry{&function, {region.captures.begin(), region.captures.end()}};
  }

 private:
  struct Region {
    // In the order in which they were made.
    NodeList nodes;
    ObjectIds captures;
  };

  absl::StatusOr<Region> RegionOf(const Node& call, const Entry& entry) const {
    Region region;
    absl::flat_hash_set<const Node*> seen;
    for (const Node* input : entry.inputs) {
      if (input->erased() || !HasTrait(*input, kTakesFeed)) return EndsChanged();
      seen.insert(input);
    }
    for (NodeList pending = {&call}; !pending.empty();) {
      const Node& node = *pending.back();
      pending.pop_back();
      const bool is_new = seen.insert(&node).second;
      if (!is_new) continue;
      if (object_of_.contains(&node)) {
        region.captures.insert(object_of_.at(&node));
        continue;
      }
      if (node.fed() || node.op() == Op::kPlaceholder || model_.saved->values.Has(node))
        return EndsChanged();
      region.nodes.push_back(&node);
      for (const Input& input : node.inputs()) pending.push_back(input.node);
      for (const Link& control : node.controls()) pending.push_back(control.node);
    }
    if (region.nodes.empty()) return EndsChanged();
    std::ranges::sort(region.nodes, {}, &Node::id);
    return region;
  }

  void Fill(Function& function, const Entry& entry, const Region& region,
            Rewriter& rewriter) const {
    absl::flat_hash_map<const Node*, const Node*> copies;
    for (const Node* node : region.nodes) {
      Attrs attrs(node->attrs().begin(), node->attrs().end());
      // Colocation names nodes of the main graph.
      EraseAttr(attrs, "_class");
      copies[node] = &rewriter.Add(WithoutScope(node->name(), entry.call), node->def(),
                                   std::move(attrs), node->device());
    }
    NodeList sources = entry.inputs;
    std::vector<Parameter> parameters;
    for (const Node* input : entry.inputs) {
      parameters.push_back(Parameter::OfTensor("input", input->output_type(),
                                               PlaceholderShape(*input, model_.graph)));
    }
    for (const int id : region.captures) {
      sources.push_back(lifted_.captures.at(id).node);
      parameters.push_back(lifted_.capture_parameters.at(id));
    }
    const std::vector<Value> arguments = AppendArguments(function, parameters, rewriter);
    for (size_t i = 0; i < sources.size(); ++i) copies[sources[i]] = arguments[i].node;

    for (const Node* node : region.nodes) {
      const Node& copy = *copies[node];
      for (const Input& input : node->inputs()) {
        const Node& source = *copies[input.node];
        rewriter.AppendInput(copy, source.output(source.op() == Op::k_Arg ? 0 : input.port));
      }
      // An argument is there before the function starts.
      for (const Link& control : node->controls()) {
        if (copies[control.node]->op() != Op::k_Arg)
          rewriter.AddControl(copy, *copies[control.node]);
      }
    }
    const Node& call = *copies[model_.graph.Find(entry.call)];
    std::vector<Value> results;
    std::vector<DType> dtypes;
    for (const int port : entry.ports) {
      results.push_back(call.output(port));
      dtypes.push_back(call.output_type(port));
    }
    AppendResults(function, results, dtypes, rewriter);
    DeclareEffects(function, rewriter);
    rewriter.SortNodes();
  }

  const LiftedObjects& lifted_;
  Model& model_;
  // The captures that the passes have left as they were.
  absl::flat_hash_map<const Node*, int> object_of_;
};

}  // namespace

absl::StatusOr<std::vector<OutlinedEntry>> OutlineEntries(const LiftedObjects& lifted, Model& model,
                                                          const Resources& resources) {
  Outliner outliner(lifted, model);
  std::vector<OutlinedEntry> outlined;
  for (const Entry& entry : lifted.entries) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    GF_ASSIGN_OR_RETURN(outlined.emplace_back(), outliner.Outline(entry, resources));
  }
  for (const Shell& shell : lifted.shells) {
    const NodeList& inputs = lifted.entries[shell.entry].inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Parameter& parameter = shell.parameters[shell.parameter_of_input[i]];
      if (inputs[i]->output_type() != static_cast<DType>(parameter.def.type()))
        return EndsChanged();
    }
  }
  return outlined;
}

}  // namespace graphfold
