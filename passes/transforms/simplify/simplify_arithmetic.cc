#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "passes/analysis/patterns.h"
#include "passes/rewrite/rules.h"
#include "passes/transforms/simplify/matching.h"
#include "passes/transforms/simplify/uniform_values.h"

namespace graphfold {
namespace {

using enum Op;

// x + 0, x - 0, x * 1, x / 1, Select(true, x, y) => x
bool RemoveNeutralOperand(const Node& node, PassContext& context) {
  const std::optional<DecisiveInput> kept = DecisiveInput::Of(node, context);
  return kept && ReplaceWithInput(node, kept->slot, context);
}

// Softmax(x + c) => Softmax(x), for one small number c. A large one would have rounded x.
bool RemoveShiftBeforeSoftmax(const Node& softmax, PassContext& context) {
  const Node& sum = *softmax.input(0).node;
  if (softmax.opaque() || !IsSum(sum) || !HasOneReader(sum)) return false;
  for (const int slot : {0, 1}) {
    const std::optional<double> shift = ScalarOf(sum.input(1 - slot), context.constants());
    if (shift && std::fabs(*shift) <= 1) return ReplaceWithInput(sum, slot, context);
  }
  return false;
}

// StopGradient(x) => x
bool RemoveGradientBarrier(const Node& node, PassContext& context) {
  return !node.opaque() && ReplaceWithInput(node, 0, context);
}

bool HoldsEveryValue(DType wide, DType narrow) {
  return wide == narrow ||
         (IsFloating(wide) && IsFloating(narrow) && SizeOf(wide) > SizeOf(narrow));
}

// Cast(x) => x, if that is its type; Cast(Cast(x)) => Cast(x), if the first loses nothing.
bool RemoveIdleCast(const Node& cast, PassContext& context) {
  const DType dtype = cast.output_type();
  if (cast.opaque() || dtype == DType::kInvalid) return false;
  if (cast.input_type(0) == dtype) return ReplaceWithInput(cast, 0, context);
  const Node* inner = NodeOf(cast.input(0), kCast);
  if (inner == nullptr || !HoldsEveryValue(inner->output_type(), inner->input_type(0)))
    return false;
  const DType source = inner->input_type(0);
  // TensorFlow has a kernel for any two floating types, but not for any two types.
  if (source != dtype && (!IsFloating(dtype) || cast.BoolAttr("Truncate") != false)) return false;
  const Attrs types = {{"SrcT", AttrValue::Type(source)}, {"DstT", AttrValue::Type(dtype)}};
  Replace(cast, {kCast, {inner->input(0)}, types}, {inner}, context);
  return true;
}

// min(max(x, low), high)
struct Clamp {
  static std::optional<Clamp> Of(const Node& node, Constants& constants) {
    if (node.opaque() || !IsFloating(node.output_type())) return std::nullopt;
    if (node.op() == kRelu) return Clamp{node.input(0), 0};
    if (node.op() == kRelu6) return Clamp{node.input(0), 0, 6};
    if (node.op() != kMaximum && node.op() != kMinimum) return std::nullopt;
    for (const auto& [x, limit] : BothOrders(node)) {
      const std::optional<double> bound = ScalarOf(limit, constants);
      if (!bound || std::isnan(*bound)) continue;
      return node.op() == kMaximum ? Clamp{x, *bound} : Clamp{x, -kInfinity, *bound};
    }
    return std::nullopt;
  }

  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  Value x;
  double low = -kInfinity;
  double high = kInfinity;
};

// Minimum(Relu(x), 6) => Relu6(x), and likewise any two clamps that come to Relu or Relu6.
bool JoinClamps(const Node& node, PassContext& context) {
  const std::optional<Clamp> outer = Clamp::Of(node, context.constants());
  if (!outer) return false;
  const Node& before = *outer->x.node;
  const std::optional<Clamp> inner = Clamp::Of(before, context.constants());
  if (!inner || !HasOneReader(before)) return false;
  const double low = std::clamp(inner->low, outer->low, outer->high);
  const double high = std::clamp(inner->high, outer->low, outer->high);
  if (low != 0 || (high != 6 && high != Clamp::kInfinity)) return false;
  Replace(node, Typed(high == 6 ? kRelu6 : kRelu, node.output_type(), {inner->x}), {&before},
          context);
  return true;
}

// A value as `factor * x`, with the nodes that scale it.
struct Scaled {
  static Scaled Of(Value value, Constants& constants) {
    constexpr size_t kMostScalings = 4;
    Scaled scaled{value};
    while (scaled.nodes.size() < kMostScalings && scaled.TakeOffOne(constants)) {
    }
    return scaled;
  }

  bool TakeOffOne(Constants& constants) {
    const Node& node = *x.node;
    if (!HasOneReader(node) || !(IsOneOf(node, {kNeg, kMul}) || HasTrait(node, kDivides)))
      return false;
    const bool is_swapped = node.op() == kMul && !constants.IsConstant(node.input(1));
    const std::optional<double> number =
        node.op() == kNeg ? -1 : ScalarOf(node.input(is_swapped ? 0 : 1), constants);
    if (!number) return false;
    factor = HasTrait(node, kDivides) ? factor / *number : factor * *number;
    x = node.input(is_swapped ? 1 : 0);
    nodes.push_back(&node);
    return true;
  }

  Value x;
  double factor = 1;
  NodeList nodes;
};

// k x * Erfc(-x / sqrt(2)) => k x * (Erf(x / sqrt(2)) + 1), which is GELU.
//
// Erfc is slow in TensorFlow, and unknown to ONNX. The sum loses the tail of Erfc, which is why
// only a GELU is rewritten: there the tail is far below the rounding of x.
bool SpellGeluWithErf(const Node& erfc, PassContext& context) {
  const DType dtype = erfc.output_type();
  if (!HasOneReader(erfc) || dtype != DType::kFloat) return false;
  const Link use = erfc.uses().front();
  if (use.node->op() != kMul || use.node->opaque()) return false;
  const Scaled argument = Scaled::Of(erfc.input(0), context.constants());
  const Scaled multiplier = Scaled::Of(use.node->input(1 - use.slot), context.constants());
  const double error = std::fabs(argument.factor * std::numbers::sqrt2 + 1);
  if (argument.x != multiplier.x || !(error < 1e-6) || !(std::fabs(multiplier.factor) <= 1))
    return false;

  Rewriter& rewriter = context.rewriter();
  const auto is_binary = [](const Node* node) { return node->input_count() == 2; };
  const Node& scaling = **std::ranges::find_if(argument.nodes, is_binary);
  const Value sibling = scaling.input(context.constants().IsConstant(scaling.input(1)) ? 1 : 0);
  const auto add_scalar = [&](absl::string_view suffix, double number) {
    return AddConstantBeside(erfc, sibling, suffix, Tensor::OfDoubles(dtype, {}, {number}),
                             context);
  };
  const Value factor = add_scalar("/factor", -argument.factor);
  const Value one = add_scalar("/one", 1);
  const Value scaled =
      AddHelper(erfc, "/scaled", Typed(kMul, dtype, {argument.x, factor}), rewriter);
  const Value erf = AddHelper(erfc, "/erf", Typed(kErf, dtype, {scaled}), rewriter);
  Replace(erfc, Typed(kAddV2, dtype, {erf, one}), argument.nodes, context);
  return true;
}

// SquaredDifference(x, mean) => Square(x - mean), if that difference is computed anyway, as in a
// layer norm. A Square does not broadcast, and so is faster.
bool ReuseDifference(const Node& squares, PassContext& context) {
  constexpr size_t kMostReadersSearched = 16;
  const auto is_constant = [&context](Value value) {
    return context.constants().IsConstant(value);
  };
  // A Sub of a constant may yet be folded, which a second reader would prevent.
  if (squares.opaque() || !IsFloating(squares.output_type()) ||
      std::ranges::any_of(squares.inputs(), is_constant))
    return false;
  for (const auto& [x, mean] : BothOrders(squares)) {
    for (const Link& use : mean.node->uses().subspan(0, kMostReadersSearched)) {
      const Node* sub = NodeOf(use.node->output(), kSub);
      if (sub == nullptr || sub->input(0) != x || sub->input(1) != mean) continue;
      // What it waits for may be a branch, or come after the squares.
      if (!sub->controls().empty() || sub->device() != squares.device()) continue;
      Replace(squares, Typed(kSquare, squares.output_type(), {sub->output()}), {}, context);
      return true;
    }
  }
  return false;
}

// Assert(true, ...) => NoOp
bool RemoveAssertThatHolds(const Node& assertion, PassContext& context) {
  const std::optional<Ints> condition = context.constants().IntsOf(assertion.input(0));
  if (assertion.opaque() || condition != Ints{1}) return false;
  for (int slot = 1; slot < assertion.input_count(); ++slot) {
    if (!MayDropInput(assertion, slot, context)) return false;
  }
  Replace(assertion, {kNoOp}, {}, context);
  return true;
}

}  // namespace

absl::Status SimplifyArithmetic(PassContext& context) {
  ProtectReadsOfReferences(context);
  std::vector<Rule> rules = {
      {"remove_neutral_operand",
       {kAdd, kAddV2, kSub, kMul, kDiv, kRealDiv, kSelect, kSelectV2},
       RemoveNeutralOperand},
      {"remove_shift_before_softmax", {kSoftmax, kLogSoftmax}, RemoveShiftBeforeSoftmax},
      {"remove_gradient_barrier", {kStopGradient, kPreventGradient}, RemoveGradientBarrier},
      {"remove_idle_cast", {kCast}, RemoveIdleCast},
      {"spell_gelu_with_erf", {kErfc}, SpellGeluWithErf},
      {"reuse_difference", {kSquaredDifference}, ReuseDifference},
      {"remove_assert_that_holds", {kAssert}, RemoveAssertThatHolds},
  };
  // Most networks have Relus alone, and are spared the search.
  if (context.graph().Has(kMinimum) || context.graph().Has(kMaximum))
    rules.push_back({"join_clamps", {kMinimum, kMaximum, kRelu, kRelu6}, JoinClamps});
  return ApplyRules(rules, context);
}

}  // namespace graphfold
