#include <algorithm>
#include <optional>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "passes/base/status_macros.h"
#include "passes/rewrite/pass_context.h"

// TensorFlow 1 hands a variable to a loop through an Enter, and to a branch through a
// Switch. Once it is frozen it can stand inside, where folds see that it is constant.
namespace graphfold {
namespace {

constexpr size_t kMostSources = 64;

// Whether all that `value` is computed from goes with it, so that nothing is stored twice.
bool IsExclusive(Value value) {
  NodeList sources = {value.node};
  for (size_t i = 0; i < sources.size(); ++i) {
    if (i == kMostSources || sources[i]->pinned() || sources[i]->uses().size() > 1) return false;
    for (const Input& input : sources[i]->inputs()) sources.push_back(input.node);
  }
  return true;
}

class Sinker {
 public:
  explicit Sinker(PassContext& context) : context_(context), rewriter_(context.rewriter()) {}

  absl::Status Run() {
    const NodeList nodes = context_.graph().ProducersFirst();
    for (const Node* node : nodes) {
      if (!IsLoopHeader(*node) || node->opaque()) continue;
      for (const Input& input : node->inputs()) {
        if (IsEnter(input.node->op())) heads_.try_emplace(FrameOf(*input.node), node);
      }
    }
    for (const Node* node : nodes) {
      if (node->op() != Op::kEnter && node->op() != Op::kSwitch) continue;
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      if (!node->erased()) Sink(*node);
    }
    return absl::OkStatus();
  }

 private:
  static absl::string_view FrameOf(const Node& enter) {
    return enter.StringAttr("frame_name").value_or("");
  }

  void Sink(const Node& gate) {
    if (gate.pinned() || gate.uses().empty() || !gate.controls().empty() ||
        !gate.control_users().empty() || !IsFloating(gate.output_type()) ||
        !IsExclusive(gate.input(0))) {
      return;
    }
    const std::optional<ConstantFacts> facts = context_.constants().Describe(gate.input(0));
    if (!facts || facts->stored_bytes > facts->source_bytes) return;
    const std::optional<ConstantValue> constant = context_.constants().Find(gate.input(0));
    if (!constant) return;
    rewriter_.Begin("sink_constant", gate);
    const Node* anchor =
        gate.op() == Op::kEnter ? AnchorInLoop(gate, *constant) : AnchorInBranch(gate, *constant);
    if (anchor == nullptr) return;
    rewriter_.ReplaceAllUsesWith(gate.output(1), gate.output(0));
    rewriter_.Redefine(gate, Constant(constant->stored));
    rewriter_.AddControl(gate, *anchor);
    rewriter_.EraseOrphans();
  }

  // The head of a loop runs in every turn, as a constant Enter does.
  const Node* AnchorInLoop(const Node& enter, const ConstantValue& constant) {
    const auto head = heads_.find(FrameOf(enter));
    const bool is_always_there = std::ranges::all_of(
        constant.anchors, [](const Node* anchor) { return IsLoopHeader(*anchor); });
    return head != heads_.end() && is_always_there && enter.BoolAttr("is_constant") == true
               ? head->second
               : nullptr;
  }

  // A node that runs just when the one side of `gate` that is read does.
  const Node* AnchorInBranch(const Node& gate, const ConstantValue& constant) {
    const auto side_of = [](const Link& use) { return use.node->input(use.slot).port; };
    const int side = side_of(gate.uses().front());
    if (std::ranges::count(gate.uses(), side, side_of) < std::ssize(gate.uses())) return nullptr;
    const Value condition = gate.input(1);
    const Node*& pivot = pivots_[{condition.node, condition.port, side, constant.anchors}];
    if (pivot == nullptr) {
      const Node& fork = rewriter_.Add(absl::StrCat(gate.name(), "/fork"),
                                       Typed(Op::kSwitch, DType::kBool, {condition, condition}));
      rewriter_.AddControls(fork, constant.anchors);
      pivot = &rewriter_.Add(absl::StrCat(gate.name(), "/pivot"),
                             Typed(Op::kIdentity, DType::kBool, {fork.output(side)}));
    }
    return pivot;
  }

  PassContext& context_;
  Rewriter& rewriter_;
  absl::flat_hash_map<absl::string_view, const Node*> heads_;
  absl::flat_hash_map<std::tuple<const Node*, int, int, NodeList>, const Node*> pivots_;
};

}  // namespace

absl::Status SinkConstants(PassContext& context) {
  const Graph& graph = context.graph();
  return graph.Has(Op::kEnter) || graph.Has(Op::kSwitch) ? Sinker(context).Run() : absl::OkStatus();
}

}  // namespace graphfold
