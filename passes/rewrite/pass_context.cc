#include "passes/rewrite/pass_context.h"

#include "passes/ir/verifier.h"

namespace graphfold {
namespace {

Graph& GraphOf(Function* function, Model& model) {
  return function == nullptr ? model.graph : (*function->body)->graph;
}

absl::Status VerifyAfter(const PassRunState& run, const NodeList& edited, const Graph& graph) {
  const absl::StatusOr<std::optional<Link>> unfit =
      VerifyEdits(graph, edited, run.resources.cancellation);
  absl::Status verdict = unfit.status();
  if (unfit.ok() && unfit->has_value()) {
    if (run.is_dictated) graph.types = Graph::Types::kMadeUnfit;
    if (graph.types == Graph::Types::kFit) verdict = TypeError(**unfit);
  }
  if (!absl::IsInvalidArgument(verdict)) return verdict;
  return absl::InternalError(
      absl::StrCat("the pass ", run.pass,
                   " broke the graph, which is a fault in graphfold: ", verdict.message()));
}

}  // namespace

absl::Status PassRunState::EditGraph(Function* function,
                                     absl::FunctionRef<absl::Status(PassContext&)> edit) {
  PassContext context(*this, function);
  EditedNodes edited;
  context.rewriter().AddListener(edited);
  absl::Status status = edit(context);
  // Any other failure may follow from this one.
  GF_RETURN_IF_ERROR(resources.budget.FirstRefusal());
  Journal& journal = context.rewriter().Finish();
  rewrite_count += journal.count();
  if (!status.ok() || journal.count() == 0) return status;
  for (Journal::Rewrite& rewrite : journal.TakeRewrites()) {
    if (function != nullptr) rewrite.function = function->name;
    model.graph.meter().Charge(2 * rewrite.function.size());
    rewrites.push_back(std::move(rewrite));
  }
  if (function != nullptr) {
    function->is_edited = true;
    function->summary.reset();
  }
  return VerifyAfter(*this, edited.Take(), GraphOf(function, model));
}

PassContext::PassContext(PassRunState& run, Function* function)
    : run_(run),
      function_(function),
      rewriter_(GraphOf(function, run.model), run.keep_diffs),
      constants_(run.resources),
      shapes_(graph(), constants_) {
  rewriter_.AddListener(constants_.listener());
  rewriter_.AddListener(shapes_.listener());
}

NodeList PassContext::ComputingNodes() const {
  NodeList nodes = graph().Nodes();
  if (body() != nullptr)
    std::erase_if(nodes, [&](const Node* node) { return !body()->Computes(*node); });
  return nodes;
}

const ControlFlow& PassContext::control_flow() {
  if (!control_flow_) control_flow_.emplace(graph());
  return *control_flow_;
}

absl::StatusOr<Function*> PassContext::EditCopy(
    const Function& original, absl::string_view suffix,
    absl::FunctionRef<absl::Status(PassContext&)> edit) {
  GF_RETURN_IF_ERROR(CountCopied((*original.body)->graph.size()));
  Function& copy = model().library.AddCopy(original, suffix);
  GF_RETURN_IF_ERROR(run_.EditGraph(&copy, edit));
  return &copy;
}

absl::Status PassContext::CountCopied(size_t nodes) {
  const size_t limit = resources().limits.max_inlined_nodes;
  findings().copied_nodes += nodes;
  if (findings().copied_nodes <= limit) return resources().claim_nodes(nodes);
  return PastLimit("inlining the functions would add more than ", limit, " nodes");
}

void PassContext::Missed(const Node& node, Refusal refusal, bool is_batch_norm) {
  findings().misses.insert_or_assign(&node,
                                     Findings::Miss{refusal, run_.pass, is_batch_norm, node.op()});
}

void PassContext::Folded(const Node& node, const void* statistics) {
  findings().folded.push_back(statistics);
  if (!node.erased()) findings().retired.insert(&node);
}

}  // namespace graphfold
