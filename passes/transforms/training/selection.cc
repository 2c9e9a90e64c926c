#include "passes/transforms/training/selection.h"

#include <algorithm>

#include "passes/analysis/call_site.h"
#include "passes/analysis/patterns.h"
#include "passes/io/graph_def/function_summary.h"
#include "passes/rewrite/identities.h"
#include "passes/transforms/affine/layers.h"
#include "passes/transforms/control_flow/call_inliner.h"
#include "passes/transforms/training/fold_plan.h"
#include "passes/transforms/training/node_maker.h"
#include "passes/transforms/training/quantizer_site.h"
#include "passes/transforms/training/variables.h"

namespace graphfold {
namespace {

// Keras has a grouped convolution compiled, because only then does a CPU have its gradient.
bool HasSpecialGradient(const Node& call, const Function& callee, const Library& library) {
  return call.BoolAttr("_XlaMustCompile") == true ||
         std::ranges::count(library.gradients, callee.name, &Gradient::of) > 0;
}

bool ReachesLayer(const Node& call, const Model& model) {
  for (Function* function : FunctionsReachedFrom(model.library, {&call})) {
    for (const auto& [name, count] : SummaryOf(*function).op_counts) {
      const Op op = model.graph.OpNamed(name).op;
      // An unfused batch norm is known by its root.
      if (HasTrait(op, kBatchNorm) || op == Op::kRsqrt) return true;
      if (RecordOf(op).layer.kind != LayerForm::Kind::kNone) return true;
    }
  }
  return false;
}

// A layer that was folded lives on in its copy.
bool IsInUse(const Layer& layer, const std::vector<bool>& needed, const Graph& graph) {
  return needed[layer.node->id()] || HasFoldedCopy(graph, layer);
}

const Node* VariableOf(const Layer& layer) {
  Value weights = layer.node->input(layer.weights_slot);
  if (IsDelay(*weights.node)) weights = weights.node->input(1);
  return VariableReadBy(
      Behind(weights, {Op::kFakeQuantWithMinMaxVars, Op::kExpandDims, Op::kReshape, Op::kCast}));
}

}  // namespace

SkipList::SkipList(const PassContext& context)
    : names_(context.arguments().Strings("skip")), set_(names_.begin(), names_.end()) {}

bool SkipList::Contains(const Node& node) const {
  if (set_.empty()) return false;
  for (absl::string_view name = node.name(); !name.empty(); name = ScopeOf(name)) {
    if (set_.contains(name)) return true;
  }
  return false;
}

absl::Status SkipList::CheckNames(const Graph& graph) const {
  if (set_.empty()) return absl::OkStatus();
  absl::flat_hash_set<absl::string_view> unseen = set_;
  for (const Node* node : graph.Nodes()) {
    for (absl::string_view name = node->name(); !name.empty(); name = ScopeOf(name)) {
      unseen.erase(name);
    }
  }
  for (const std::string& name : names_) {
    if (!unseen.contains(name)) continue;
    return InvalidArgument("skip names ", Quoted(name),
                           ", which is neither a node nor a name scope of the main graph");
  }
  return absl::OkStatus();
}

absl::Status InlineForTraining(Calls wanted, const SkipList& skipped, PassContext& context) {
  const Model& model = context.model();
  const std::vector<bool> needed = Ancestry(model.graph, PinnedNodes(model.graph));
  NodeList calls = model.graph.Nodes();
  // A MetaGraph lists the members of each branch and loop, and the copies would be missing there.
  const ControlFlow flow(model.graph);
  std::erase_if(calls, [&](const Node* node) {
    return !needed[node->id()] || flow.OpenerOf(*node) != nullptr;
  });
  const auto is_wanted = [&](const Node& call) {
    return !skipped.Contains(call) &&
           !HasSpecialGradient(call, *PlainCallee(call, model.library), model.library) &&
           (wanted == Calls::kAll || ReachesLayer(call, model));
  };
  GF_RETURN_IF_ERROR(InlineCalls(calls, is_wanted, context));
  BypassHandleIdentities(context);
  return absl::OkStatus();
}

void BypassHandleIdentities(PassContext& context) {
  for (const Node* node : context.graph().ProducersFirst()) {
    if (node->op() != Op::kIdentity || node->output_type() != DType::kResource) continue;
    context.rewriter().Begin("bypass_identity", *node);
    BypassIdentity(*node, context.rewriter());
  }
}

std::vector<bool> UnusedCopies(const Graph& graph) {
  const std::vector<bool> needed = Ancestry(graph, PinnedNodes(graph));
  const NodeList nodes = graph.ProducersFirst();
  absl::flat_hash_set<const Node*> used_variables;
  for (const Node* node : nodes) {
    const std::optional<Layer> layer = Layer::Of(*node);
    if (layer && IsInUse(*layer, needed, graph)) used_variables.insert(VariableOf(*layer));
  }
  used_variables.erase(nullptr);
  std::vector<bool> unused(graph.id_limit());
  const auto is_unused = [&](const Input& input) -> bool { return unused[input.node->id()]; };
  for (const Node* node : nodes) {
    if (needed[node->id()]) continue;
    const std::optional<Layer> layer = Layer::Of(*node);
    unused[node->id()] =
        (layer && !IsInUse(*layer, needed, graph) && used_variables.contains(VariableOf(*layer))) ||
        std::ranges::any_of(node->inputs(), is_unused);
  }
  return unused;
}

}  // namespace graphfold
