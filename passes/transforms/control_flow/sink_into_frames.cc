#include <algorithm>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/analysis/patterns.h"
#include "passes/transforms/control_flow/sinking.h"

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

// A variable of a loop that each turn hands on as it got it.
struct InvariantVariable {
  static std::optional<InvariantVariable> Of(const Node& header) {
    if (header.input_count() != 2 || !IsLoopHeader(header) || header.later_outputs_used())
      return std::nullopt;
    const int back_edge = IsBackEdge(header.input(0)) ? 0 : 1;
    const Node& next = *header.input(back_edge).node;
    const Node& enter = *header.input(1 - back_edge).node;
    Value returned = next.input(0);
    while (returned.node->op() == Op::kIdentity && !returned.node->pinned())
      returned = returned.node->input(0);
    const Node& fork = *returned.node;
    const auto is_pinned = [](const Node* node) { return node->pinned(); };
    if (enter.op() != Op::kEnter || enter.uses().size() != 1 || next.uses().size() != 1 ||
        fork.op() != Op::kSwitch || returned.port != 1 || fork.input(0) != header.output() ||
        fork.input(1).node->op() != Op::kLoopCond ||
        std::ranges::any_of(NodeList{&enter, &header, &fork, &next}, is_pinned)) {
      return std::nullopt;
    }
    return InvariantVariable{&enter, &fork, &next};
  }

  const Node* enter;
  const Node* fork;
  const Node* next;
};

class Sinker {
 public:
  explicit Sinker(PassContext& context) : context_(context), rewriter_(context.rewriter()) {}

  absl::Status Run() {
    const NodeList nodes = context_.graph().ProducersFirst();
    for (const Node* node : nodes) {
      if (!IsLoopHeader(*node) || node->opaque()) continue;
      for (const Input& input : node->inputs()) {
        if (IsEnter(input.node->op())) headers_.try_emplace(FrameOf(*input.node), node);
      }
    }
    for (const Node* node : nodes) {
      if (node->erased() || !IsOneOf(*node, {Op::kEnter, Op::kSwitch, Op::kMerge})) continue;
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      if (node->op() == Op::kMerge) {
        SinkLoopVariable(*node);
      } else {
        Sink(*node);
      }
    }
    return absl::OkStatus();
  }

 private:
  static absl::string_view FrameOf(const Node& enter) {
    return enter.StringAttr("frame_name").value_or("");
  }

  // The constant that `gate` hands to `inside`, if it is worth storing there.
  std::optional<ConstantValue> ConstantToSink(const Node& gate, Value inside) {
    const Value source = gate.input(0);
    if (!IsFloating(gate.output_type())) return std::nullopt;
    const std::optional<ConstantFacts> facts = context_.constants().Describe(source);
    if (!facts || facts->stored_bytes > facts->source_bytes) return std::nullopt;
    const bool is_worth_a_copy =
        gate.op() == Op::kEnter && (facts->stored_bytes <= kSmallConstant ||
                                    SinkingState::Of(context_).uses.ReachFoldableLayer(inside));
    return is_worth_a_copy || IsExclusive(source) ? context_.constants().Find(source)
                                                  : std::nullopt;
  }

  // Merge(Enter(c), NextIteration(itself)) => c. The variable stays, since others may wait for
  // its nodes, but goes round with a scalar in place of large weights.
  void SinkLoopVariable(const Node& header) {
    const std::optional<InvariantVariable> variable = InvariantVariable::Of(header);
    if (!variable) return;
    const auto& [enter, fork, next] = *variable;
    const NodeList body_readers = ReadersOf(fork->output(1));
    const auto only_returns = [next = next](const Node* reader) {
      return reader == next || (reader == next->input(0).node && reader->uses().size() == 1);
    };
    if (header.uses().size() == 1 && std::ranges::all_of(body_readers, only_returns)) return;
    const std::optional<ConstantValue> constant = ConstantToSink(*enter, fork->output(1));
    if (!constant) return;

    rewriter_.Begin("sink_loop_variable", header);
    // The new edge from the pivot must order all that the old way to the next turn did.
    for (const Node* node = next->input(0).node; node != fork; node = node->input(0).node) {
      rewriter_.AddControls(*next, NodesOf(node->controls()));
    }
    const Node& pivot =
        rewriter_.Add(absl::StrCat(fork->name(), "/pivot"),
                      Typed(Op::kIdentity, fork->output_type(), {fork->output(1)}), fork->device());
    rewriter_.SetInput(*next, 0, pivot.output());
    ReplaceReads(header.output(), *fork, constant->stored, header);
    ReplaceReads(fork->output(1), pivot, constant->stored, pivot);
    const auto is_unread = [](const Node* exit) { return exit->uses().empty() && !exit->pinned(); };
    const NodeList exits = ReadersOf(fork->output(0));
    if (constant->stored.stored_bytes() > kSmallConstant && std::ranges::all_of(exits, is_unread)) {
      const Tensor zero = Tensor::OfDoubles(enter->output_type(), {}, {0});
      const Node& scalar = rewriter_.Add(absl::StrCat(enter->name(), "/unused"), Constant(zero));
      rewriter_.AddControls(scalar, constant->anchors);
      rewriter_.SetInput(*enter, 0, scalar.output());
      for (const Node* node : {enter, &header, fork, next})
        rewriter_.RemoveAttr(*node, "_output_shapes");
      for (const Node* exit : exits) rewriter_.RemoveAttr(*exit, "_output_shapes");
    }
    rewriter_.EraseOrphans();
  }

  // Gives the readers of `value`, but for `spared`, a Const that waits for `anchor`.
  void ReplaceReads(Value value, const Node& spared, const StoredTensor& stored,
                    const Node& anchor) {
    const Node* constant = nullptr;
    for (const Link& use :
         std::vector<Link>(value.node->uses().begin(), value.node->uses().end())) {
      if (use.node == &spared || use.node->input(use.slot) != value) continue;
      if (constant == nullptr) {
        constant = &rewriter_.Add(absl::StrCat(value.node->name(), "/constant"), Constant(stored),
                                  value.node->device());
        rewriter_.AddControl(*constant, anchor);
      }
      rewriter_.SetInput(*use.node, use.slot, constant->output());
    }
  }

  void Sink(const Node& gate) {
    const bool has_controls = !gate.controls().empty() || !gate.control_users().empty();
    if (gate.pinned() || gate.uses().empty() || (gate.op() == Op::kSwitch && has_controls)) return;
    const std::optional<ConstantValue> constant = ConstantToSink(gate, gate.output());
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

  // The header of a loop runs in every turn, as a constant Enter does. What the Enter and its
  // constant waited for lies outside the loop, so the header's own Enter waits for that.
  const Node* AnchorInLoop(const Node& enter, const ConstantValue& constant) {
    const auto header = headers_.find(FrameOf(enter));
    if (header == headers_.end() || enter.BoolAttr("is_constant") != true) return nullptr;
    const auto is_enter = [](const Input& input) { return IsEnter(input.node->op()); };
    const absl::Span<const Input> inputs = header->second->inputs();
    const Node& entry = *std::ranges::find_if(inputs, is_enter)->node;
    if (&entry == &enter || entry.opaque()) return nullptr;
    for (const Node* anchor : constant.anchors) {
      if (!IsLoopHeader(*anchor)) rewriter_.AddControl(entry, *anchor);
    }
    rewriter_.AddControls(entry, NodesOf(enter.controls()));
    rewriter_.ClearControls(enter);
    return header->second;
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
  absl::flat_hash_map<absl::string_view, const Node*> headers_;
  absl::flat_hash_map<std::tuple<const Node*, int, int, NodeList>, const Node*> pivots_;
};

}  // namespace

absl::Status SinkIntoFrames(PassContext& context) {
  const Graph& graph = context.graph();
  return graph.Has(Op::kEnter) || graph.Has(Op::kSwitch) ? Sinker(context).Run() : absl::OkStatus();
}

}  // namespace graphfold
