// Grappler multiplies by the reciprocal of a constant divisor. Then 41 / 41 is just below 1, which
// a Floor or a comparison turns into a whole step.

#include <algorithm>
#include <cmath>

#include "passes/analysis/patterns.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

// The nodes that one search finds. This keeps a long chain linear.
constexpr size_t kMostNodes = 16;

// `start` and the nodes behind it, as far as `is_crossed` lets the search go.
NodeList NodesBehind(const Node& start, absl::FunctionRef<bool(const Node&)> is_crossed) {
  NodeList nodes = {&start};
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!is_crossed(*nodes[i])) continue;
    for (const Input& input : nodes[i]->inputs()) {
      if (nodes.size() == kMostNodes) return nodes;
      if (std::ranges::count(nodes, input.node) == 0) nodes.push_back(input.node);
    }
  }
  return nodes;
}

// Ops that may hand on a buffer as it is only move, choose or add up its elements.
bool KeepsWholeNumbers(const Node& node) {
  return HasTrait(node, kAffine | kPassesInput | kReshapes | kMayAlias) ||
         IsOneOf(node, {kMaximum, kMinimum, kClipByValue, kRelu, kAbs, kDivNoNan});
}

NodeList QuotientsBefore(const Node& rounding) {
  if (!IsFloating(rounding.input_type(0))) return {};
  if (rounding.op() == kCast && IsFloating(rounding.output_type())) return {};
  const auto is_crossed = [&](const Node& node) {
    return &node == &rounding || KeepsWholeNumbers(node);
  };
  NodeList quotients;
  for (const Node* node : NodesBehind(rounding, is_crossed)) {
    if (HasTrait(*node, kDivides) && !node->opaque()) quotients.push_back(node);
  }
  return quotients;
}

bool DividesByLiteral(const Node* quotient) {
  const auto is_crossed = [](const Node& node) {
    return HasTrait(node, kElementwise | kPassesInput | kReshapes);
  };
  const auto is_fixed = [&](const Node* node) { return node->op() == kConst || is_crossed(*node); };
  return std::ranges::all_of(NodesBehind(*quotient->input(1).node, is_crossed), is_fixed);
}

// DivNoNan differs from a division at zero, for which a denormal passes.
bool NeedsDivNoNan(const Node& quotient, Constants& constants) {
  const std::optional<Tensor> divisor = constants.TensorOf(quotient.input(1));
  if (!divisor || !IsFloating(divisor->dtype())) return false;
  bool has_inexact_reciprocal = false;
  for (int64_t i = 0; i < divisor->size(); ++i) {
    const double number = divisor->DoubleAt(i);
    if (!std::isnormal(static_cast<float>(number))) return false;
    has_inexact_reciprocal |= std::fabs(number) != std::exp2(std::ilogb(number));
  }
  return has_inexact_reciprocal;
}

}  // namespace

bool RoundsQuotientByLiteral(const Node& rounding) {
  return std::ranges::any_of(QuotientsBefore(rounding), DividesByLiteral);
}

// Floor(x / c) => Floor(DivNoNan(x, c))
bool KeepExactQuotient(const Node& rounding, PassContext& context) {
  bool is_rewritten = false;
  for (const Node* quotient : QuotientsBefore(rounding)) {
    if (!NeedsDivNoNan(*quotient, context.constants())) continue;
    const Operation division =
        Typed(kDivNoNan, quotient->output_type(), {quotient->input(0), quotient->input(1)});
    context.rewriter().Redefine(*quotient, division);
    is_rewritten = true;
  }
  return is_rewritten;
}

}  // namespace graphfold
