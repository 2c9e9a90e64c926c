#include "passes/analysis/shapes.h"

#include <algorithm>
#include <utility>

namespace graphfold {
namespace {

// Up to this version of the format, a Placeholder's empty shape meant "unknown".
constexpr int kLastProducerWithoutScalars = 21;
// TensorFlow's own limit.
constexpr size_t kHighestRank = 254;

PartialShape DeclaredShape(const Node& node, bool scalar_means_unknown) {
  const PartialShape shape = ShapeAttr(node, "shape");
  return shape && shape->empty() && scalar_means_unknown ? std::nullopt : shape;
}

// Null where the inputs say nothing of the outputs.
ShapeRule RuleFor(const Node& node) { return node.opaque() ? nullptr : RecordOf(node.op()).shape; }

// The rule of such an op is given the shape of the variable, and not that of its handle.
bool ReadsHandle(const Node& node) {
  return HasTrait(node, kOnlyReadsState) && node.def().inputs[0].type == DType::kResource;
}

// The input of a loop header that comes from before the loop, or else that of the last turn.
Value HeaderInput(const Node& header, bool is_back_edge) {
  return header.input(IsBackEdge(header.input(0)) == is_back_edge ? 0 : 1);
}

PartialShape DeclaredVariableShape(const Node& variable) {
  return DeclaredShape(variable, variable.op() == Op::kVariable);
}

// The nodes that may give `variable` another shape: assignments that check nothing, and
// whatever takes its handle out of sight.
NodeList PossibleResizers(const Node& variable) {
  NodeList resizers;
  for (NodeList handles = {&variable}; !handles.empty();) {
    const Node& handle = *handles.back();
    handles.pop_back();
    for (const Link& use : handle.uses()) {
      const Node& user = *use.node;
      const bool assigns = user.op() == Op::kAssign || user.op() == Op::kAssignVariableOp;
      const bool hands_on = user.output_is_ref() || user.output_type() == DType::kResource;
      const auto calls = [](const Attr& attr) { return !attr.value.functions().empty(); };
      if (user.op() == Op::kNotInTable || (hands_on && IsMerge(user.op())) ||
          (variable.op() == Op::kVarHandleOp && std::ranges::any_of(user.attrs(), calls)) ||
          (user.op() == Op::kIdentityN && variable.op() == Op::kVarHandleOp) ||
          (assigns && use.slot == 0 && user.BoolAttr("validate_shape") != true)) {
        resizers.push_back(&user);
      } else if (hands_on && use.slot == 0) {
        handles.push_back(&user);
      }
    }
  }
  return resizers;
}

}  // namespace

// By induction: if every variable has its declared shape, every assignment keeps it.
bool Shapes::NoVariableIsResized() const {
  Shapes assuming(graph_, constants_);
  assuming.AssumeVariablesKeepShapes();
  for (const Node* variable : graph_.Nodes()) {
    if (!HasTrait(*variable, kIsVariable)) continue;
    const PartialShape declared = DeclaredVariableShape(*variable);
    if (!declared) continue;
    for (const Node* user : PossibleResizers(*variable)) {
      if (user->op() != Op::kAssign && user->op() != Op::kAssignVariableOp) return false;
      if (!SymbolicallyEqual(assuming.Of(user->input(1)), declared)) return false;
    }
  }
  return true;
}

PartialShape Shapes::VariableShape(const Node& variable) {
  if (!assumes_fixed_variables_ && !no_variable_is_resized_)
    no_variable_is_resized_ = NoVariableIsResized();
  const bool keeps_shape =
      assumes_fixed_variables_ || *no_variable_is_resized_ || PossibleResizers(variable).empty();
  return keeps_shape ? DeclaredVariableShape(variable) : std::nullopt;
}

// Starts from the guess that no loop changes a shape, and gives up each part of it that a turn of
// the loop does not bear out. What is left holds by induction.
Shapes::ChangingAxes Shapes::FindChangingAxes() const {
  constexpr int kMostRounds = 8;
  NodeList headers = graph_.ProducersFirst();
  std::erase_if(headers,
                [](const Node* node) { return !IsLoopHeader(*node) || node->input_count() != 2; });
  ChangingAxes guess;
  for (const Node* header : headers) guess[header] = {};
  for (int round = 0; round < kMostRounds; ++round) {
    Shapes trial(graph_, constants_);
    trial.assumes_fixed_variables_ = assumes_fixed_variables_;
    trial.changing_axes_ = guess;
    for (const Node* header : headers) {
      const PartialShape assumed = trial.Of(header->output());
      const Node& next = *HeaderInput(*header, /*is_back_edge=*/true).node;
      const PartialShape found = next.opaque() ? std::nullopt : trial.Of(next.input(0));
      if (!assumed || !found || found->size() != assumed->size()) {
        guess.erase(header);
        continue;
      }
      std::vector<int>& changing = guess[header];
      for (int axis = 0; axis < std::ssize(*assumed); ++axis) {
        if ((*found)[axis] != (*assumed)[axis] && std::ranges::count(changing, axis) == 0)
          changing.push_back(axis);
      }
    }
    if (guess == *trial.changing_axes_) return guess;
  }
  return {};
}

PartialShape Shapes::ShapeInEveryTurn(const Node& header) {
  if (!changing_axes_) changing_axes_ = FindChangingAxes();
  const auto changing = changing_axes_->find(&header);
  if (changing == changing_axes_->end()) return std::nullopt;
  PartialShape shape = Inferred(HeaderInput(header, /*is_back_edge=*/false)).shape;
  for (const int axis : changing->second) {
    if (shape && axis < std::ssize(*shape)) (*shape)[axis] = kUnknownSize;
  }
  return shape;
}

PartialShape PlaceholderShape(const Node& node, const Graph& graph) {
  const bool is_old = graph.producer_version <= kLastProducerWithoutScalars;
  return DeclaredShape(node, is_old && node.op() == Op::kPlaceholder);
}

std::vector<ShapeFacts> Shapes::Infer(const Node& node) {
  if (HasTrait(node, kTakesFeed)) return {{PlaceholderShape(node, graph_)}};
  if (node.opaque()) return {};
  if (node.op() == Op::kConst) return {{node.value()->shape()}};
  // A handle is a scalar, and the shape of its variable is a second, hidden fact.
  if (node.op() == Op::kVarHandleOp) return {{}, {VariableShape(node)}};
  if (HasTrait(node, kIsVariable)) return {{VariableShape(node)}};
  if (IsLoopHeader(node)) return {{ShapeInEveryTurn(node)}};
  const ShapeRule rule = RuleFor(node);
  if (rule == nullptr) return {};
  Operands operands{node};
  for (const Input& input : node.inputs()) operands.inputs.push_back(Inferred(input));
  if (ReadsHandle(node)) {
    const Node& handle = *node.input(0).node;
    if (handle.op() != Op::kVarHandleOp && handle.op() != Op::k_Arg) return {};
    operands.inputs[0] = Inferred(handle.output(1));
  }
  return rule(operands);
}

ShapeFacts Shapes::Inferred(Value value) {
  if (IsInteger(value.node->output_type(value.port))) {
    if (std::optional<Ints> ints = constants_.IntsOf(value)) {
      return ShapeFacts::OfConstant(constants_.Describe(value)->shape, std::move(ints));
    }
  }
  const std::vector<ShapeFacts>& outputs = *facts_.Find(*value.node);
  return value.port < std::ssize(outputs) ? outputs[value.port] : ShapeFacts();
}

ShapeFacts Shapes::FactsOf(Value value) {
  // Each node waits on the stack, with the next input to visit, until its inputs are known.
  std::vector<std::pair<const Node*, int>> path;
  const auto visit = [&](const Node* node) {
    if (facts_.Find(*node) != nullptr) return;
    facts_.Put(*node, {});
    const bool needs_inputs = RuleFor(*node) != nullptr;
    path.emplace_back(node, needs_inputs ? 0 : node->input_count());
  };
  visit(value.node);
  while (!path.empty()) {
    const auto [node, slot] = path.back();
    if (slot < node->input_count()) {
      ++path.back().second;
      visit(node->input(slot).node);
      continue;
    }
    std::vector<ShapeFacts> outputs = Infer(*node);
    for (int port = 0; port < std::ssize(outputs); ++port) {
      ShapeFacts& output = outputs[port];
      if (output.shape && output.shape->size() > kHighestRank) output = {};
      if (!output.shape) continue;
      for (int64_t& size : *output.shape) {
        if (size != kUnknownSize) continue;
        size = kFirstSymbol - std::ssize(origins_);
        origins_.push_back(node->output(port));
      }
    }
    facts_.Put(*node, std::move(outputs));
    path.pop_back();
  }
  return Inferred(value);
}

Operands Shapes::OperandsOf(const Node& node) {
  Operands operands{node};
  for (const Input& input : node.inputs()) operands.inputs.push_back(FactsOf(input));
  return operands;
}

std::optional<int> Shapes::RankOf(Value value) {
  const PartialShape shape = Of(value);
  return shape ? std::optional<int>(shape->size()) : std::nullopt;
}

}  // namespace graphfold
