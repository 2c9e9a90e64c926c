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

namespace graphfold {
namespace {

using enum Op;

// A longer constant is not searched for being all ones or all zeros.
constexpr int64_t kLongestNeutral = 4096;

bool IsNeutral(const Node& node, int slot, PassContext& context) {
  const std::optional<ConstantFacts> facts = context.constants().Describe(node.input(slot));
  if (!facts || !IsFloating(facts->dtype)) return false;
  if (ElementCount(facts->shape).value_or(0) > kLongestNeutral) return false;
  const std::optional<Tensor> tensor = context.constants().TensorOf(node.input(slot));
  if (!tensor) return false;
  const double neutral = node.op() == kMul || HasTrait(node, kDivides) ? 1 : 0;
  if (std::ranges::count(*tensor->Doubles(), neutral) < tensor->size()) return false;
  if (facts->shape.empty()) return true;
  const PartialShape shape = context.shapes().Of(node.input(1 - slot));
  return SymbolicallyEqual(BroadcastSymbolically(shape, facts->shape), shape);
}

// x + 0, x - 0, x * 1, x / 1 => x, if the constant broadcasts nothing.
bool RemoveNeutralOperand(const Node& node, PassContext& context) {
  if (node.opaque()) return false;
  for (int slot = 0; slot < (HasTrait(node, kCommutative) ? 2 : 1); ++slot) {
    if (!IsNeutral(node, 1 - slot, context)) continue;
    // This is how a reference variable is copied before it is written.
    const bool may_be_copy = context.graph().Has(kVariable) || context.graph().Has(kVariableV2);
    if (may_be_copy && context.control_flow().HasGuard(*node.input(slot).node, kReadsState))
      return false;
    return ReplaceWithInput(node, slot, context);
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

// Cast(x) => x and Cast(Cast(x)) => x, if the result has the type of x and nothing was lost.
bool RemoveIdleCast(const Node& cast, PassContext& context) {
  if (cast.opaque() || cast.output_type() == DType::kInvalid) return false;
  if (cast.input_type(0) == cast.output_type()) return ReplaceWithInput(cast, 0, context);
  const Node* inner = NodeOf(cast.input(0), kCast);
  if (inner == nullptr || inner->input_type(0) != cast.output_type() ||
      !HoldsEveryValue(inner->output_type(), cast.output_type())) {
    return false;
  }
  Replace(cast, Typed(kIdentity, cast.output_type(), {inner->input(0)}), {inner}, context);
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
  const Node& scaled = rewriter.Add(absl::StrCat(erfc.name(), "/scaled"),
                                    Typed(kMul, dtype, {argument.x, factor}), erfc.device());
  const Node& erf = rewriter.Add(absl::StrCat(erfc.name(), "/erf"),
                                 Typed(kErf, dtype, {scaled.output()}), erfc.device());
  Replace(erfc, Typed(kAddV2, dtype, {erf.output(), one}), argument.nodes, context);
  return true;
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
  std::vector<Rule> rules = {
      {"remove_neutral_operand", {kAdd, kAddV2, kSub, kMul, kDiv, kRealDiv}, RemoveNeutralOperand},
      {"remove_gradient_barrier", {kStopGradient, kPreventGradient}, RemoveGradientBarrier},
      {"remove_idle_cast", {kCast}, RemoveIdleCast},
      {"spell_gelu_with_erf", {kErfc}, SpellGeluWithErf},
      {"remove_assert_that_holds", {kAssert}, RemoveAssertThatHolds},
  };
  // Most networks have Relus alone, and are spared the search.
  if (context.graph().Has(kMinimum) || context.graph().Has(kMaximum))
    rules.push_back({"join_clamps", {kMinimum, kMaximum, kRelu, kRelu6}, JoinClamps});
  return ApplyRules(rules, context);
}

}  // namespace graphfold
