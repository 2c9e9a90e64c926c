#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/analysis/patterns.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

// Either form of GELU has fewer nodes than this.
constexpr size_t kMostNodes = 16;

// The fusion takes any number within 0.01 for one of GELU's. Four right digits do no harm.
bool IsMistakenForGeluConstant(double number) {
  constexpr double kConstants[] = {0.044715, 0.5, 1 / std::numbers::sqrt2, 0.79788456, 1, 3};
  return std::ranges::any_of(kConstants, [number](double constant) {
    const double distance = std::fabs(number - constant);
    return distance > 1e-4 && distance < 0.0101;
  });
}

// `curve`, and the arithmetic before and after it.
NodeList ArithmeticAround(const Node& curve) {
  NodeList nodes = {&curve};
  const auto visit = [&nodes](const Node& node) {
    const bool is_arithmetic = IsOneOf(node, {kMul, kAdd, kAddV2, kRealDiv, kPow, kSquare});
    if (is_arithmetic && nodes.size() < kMostNodes && std::ranges::count(nodes, &node) == 0)
      nodes.push_back(&node);
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = *nodes[i];
    for (const Input& input : node.inputs()) visit(*input.node);
    if (HasOneReader(node)) visit(*node.uses().front().node);
  }
  return nodes;
}

bool HasMistakenConstant(const Node& node, Constants& constants) {
  return std::ranges::any_of(node.inputs(), [&](Value input) {
    const std::optional<double> number = ScalarOf(input, constants);
    return number && IsMistakenForGeluConstant(node.op() == kRealDiv ? 1 / *number : *number);
  });
}

}  // namespace

// Erf(x) => Erf(Snapshot(x)), and likewise for Tanh, in an activation that is almost a GELU.
bool UnfuseNearGelu(const Node& curve, PassContext& context) {
  if (curve.input_count() != 1 || !IsOneOf(*curve.input(0).node, {kMul, kRealDiv})) return false;
  const auto is_mistaken = [&context](const Node* node) {
    return HasMistakenConstant(*node, context.constants());
  };
  if (std::ranges::none_of(ArithmeticAround(curve), is_mistaken)) return false;
  InsertSnapshot(curve, 0, context.rewriter());
  return true;
}

}  // namespace graphfold
