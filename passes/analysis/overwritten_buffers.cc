#include "passes/analysis/overwritten_buffers.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/evaluation.h"
#include "passes/io/function_def.h"

namespace graphfold {
namespace {

// Whether an output of `node` may be the very buffer of an input. TensorFlow skips the copy
// wherever a slice, a cast or a reduction has nothing to do.
bool MayAlias(const Node& node) {
  using enum Op;
  // clang-format off
  constexpr Op kOthers[] = {
      kAddN, kBitcast, kCast, kCheckNumerics, kEnsureShape, kIdentity, kIdentityN, kMax, kMean,
      kMin, kNotInTable, kPlaceholderWithDefault, kPreventGradient, kProd, kSnapshot,
      kStopGradient, kSum};
  // clang-format on
  const auto calls = [](const Attr& attr) { return !attr.value.functions().empty(); };
  const Op op = node.op();
  if (op == kFill || MeasuresShape(op)) return false;
  return WritesInput(op) || IsControlFlow(op) || LayoutEvaluatorOf(op) != nullptr ||
         std::ranges::count(kOthers, op) > 0 || std::ranges::any_of(node.attrs(), calls);
}

// The nodes that write into an input, or call a function that may.
NodeList Writers(const Graph& graph) {
  const auto writes = [&](const Function* function) {
    return std::ranges::any_of(SummaryOf(*function).op_counts, [&](const auto& entry) {
      return WritesInput(graph.OpNamed(entry.first).op);
    });
  };
  const bool calls_may_write = std::ranges::any_of(ReachableFunctions(graph), writes);
  if (!calls_may_write && !graph.HasAny(WritesInput)) return {};
  const auto calls = [](const Attr& attr) { return !attr.value.functions().empty(); };
  NodeList writers = graph.Nodes();
  std::erase_if(writers, [&](const Node* node) {
    const bool is_call = node->op() == Op::kNotInTable || std::ranges::any_of(node->attrs(), calls);
    return !WritesInput(node->op()) && !(calls_may_write && is_call);
  });
  return writers;
}

// TensorFlow folds constants too. So what keeps a buffer from being one to it must stay, such as
// the Shape in Fill(Shape(x), 0).
void MarkWhatHidesConstants(NodeList worklist, Graph& graph) {
  std::vector<bool> is_settled(graph.id_limit());
  for (const Node* node : graph.ProducersFirst()) {
    const auto varies = [&](const Input& input) {
      return input.node->op() != Op::kConst && is_settled[input.node->id()];
    };
    is_settled[node->id()] =
        node->fed() || node->op() == Op::kConst ||
        (!MeasuresShape(node->op()) && std::ranges::any_of(node->inputs(), varies));
  }
  while (!worklist.empty()) {
    const Node& node = *worklist.back();
    worklist.pop_back();
    if (is_settled[node.id()]) continue;
    is_settled[node.id()] = true;
    graph.MarkOverwritten(node);
    for (const Input& input : node.inputs()) worklist.push_back(input.node);
  }
}

}  // namespace

bool WritesInput(Op op) {
  return op == Op::kInplaceAdd || op == Op::kInplaceSub || op == Op::kInplaceUpdate;
}

void MarkOverwrittenBuffers(Graph& graph) {
  graph.ClearOverwritten();
  NodeList worklist = Writers(graph);
  absl::flat_hash_set<const Node*> holders(worklist.begin(), worklist.end());
  const auto add_holder = [&](const Node* node) {
    const bool is_new = holders.insert(node).second;
    if (is_new) worklist.push_back(node);
  };
  while (!worklist.empty()) {
    const Node& node = *worklist.back();
    worklist.pop_back();
    graph.MarkOverwritten(node);
    const int aliased = WritesInput(node.op()) ? 1 : MayAlias(node) ? node.input_count() : 0;
    for (const Input& input : node.inputs().first(aliased)) {
      // Sizes, axes and predicates are of another type than the buffer.
      const bool has_its_type = input.node->output_type(input.port) == node.output_type();
      if (has_its_type || !node.TypeAttr("T")) add_holder(input.node);
    }
    for (const Link& use : node.uses()) {
      graph.MarkOverwritten(*use.node);
      if (MayAlias(*use.node)) add_holder(use.node);
    }
  }
  if (!holders.empty()) MarkWhatHidesConstants({holders.begin(), holders.end()}, graph);
}

}  // namespace graphfold
