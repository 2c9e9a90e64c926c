// oneDNN's fusions take any number within 0.01 for one of their activation's constants.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "passes/analysis/patterns.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

// Either form of GELU has fewer nodes than this.
constexpr size_t kMostNodes = 16;

constexpr double kFarthestMistaken = 0.0101;

struct Activation {
  std::vector<double> constants;
  // A number that is nearer to one of those does no harm.
  double harmless;
};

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

bool HasMistakenConstant(const Node& node, const Activation& activation, Constants& constants) {
  return std::ranges::any_of(node.inputs(), [&](Value input) {
    const std::optional<double> number = ScalarOf(input, constants);
    return number && std::ranges::any_of(activation.constants, [&](double constant) {
             const double distance =
                 std::fabs((node.op() == kRealDiv ? 1 / *number : *number) - constant);
             return distance > activation.harmless && distance < kFarthestMistaken;
           });
  });
}

bool UnfuseIfNear(const Activation& activation, const Node& curve, PassContext& context) {
  const auto is_mistaken = [&](const Node* node) {
    return HasMistakenConstant(*node, activation, context.constants());
  };
  if (std::ranges::none_of(ArithmeticAround(curve), is_mistaken)) return false;
  InsertSnapshot(curve, 0, context.rewriter());
  return true;
}

}  // namespace

// Erf(x) => Erf(Snapshot(x)), and likewise for Tanh, in an activation that is almost a GELU.
bool UnfuseNearGelu(const Node& curve, PassContext& context) {
  if (curve.input_count() != 1 || !IsOneOf(*curve.input(0).node, {kMul, kRealDiv})) return false;
  const Activation gelu = {{0.044715, 0.5, 1 / std::numbers::sqrt2, 0.79788456, 1, 3}, 1e-4};
  return UnfuseIfNear(gelu, curve, context);
}

// x * Relu6(x + 3) * 0.167 => x * Relu6(Snapshot(x + 3)) * 0.167
bool UnfuseNearHardSwish(const Node& clamp, PassContext& context) {
  return IsSum(*clamp.input(0).node) && UnfuseIfNear({{1.0 / 6}, 1e-5}, clamp, context);
}

}  // namespace graphfold
