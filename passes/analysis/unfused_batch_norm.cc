#include "passes/analysis/unfused_batch_norm.h"

#include "passes/analysis/patterns.h"

namespace graphfold {
namespace {

// The stored vector that `value` is a read of, if it is one.
const Node& StorageOf(Value value) {
  const Node* node = value.node;
  while (HasTrait(*node, kPassesInput | kReshapes) ||
         IsOneOf(*node, {Op::kCast, Op::kReadVariableOp}))
    node = node->input(0).node;
  return *node;
}

// The sum under the inverse root of `scale`, or null.
const Node* RadicandOf(Value scale) {
  const auto under_root = [](const Node& node) {
    return node.op() == Op::kRsqrt && IsSum(*node.input(0).node) ? node.input(0).node : nullptr;
  };
  if (scale.node->op() != Op::kMul) return under_root(*scale.node);
  const Node* first = under_root(*scale.node->input(0).node);
  return first != nullptr ? first : under_root(*scale.node->input(1).node);
}

std::optional<Value> MeanIn(Value shift, Value scale) {
  const bool has_beta = shift.node->op() == Op::kSub;
  const Node& product = has_beta ? *shift.node->input(1).node : *shift.node;
  if (product.op() != Op::kMul) return std::nullopt;
  for (const auto& [mean, factor] : BothOrders(product)) {
    if (factor != scale) continue;
    if (has_beta) return mean;
    if (mean.node->op() == Op::kNeg) return mean.node->input(0);
  }
  return std::nullopt;
}

}  // namespace

std::optional<UnfusedBatchNorm> UnfusedBatchNorm::EndingAt(const Node& result, Shapes& shapes) {
  if (!IsSum(result)) return std::nullopt;
  for (const auto& [product, shift] : BothOrders(result)) {
    if (product.node->op() != Op::kMul) continue;
    for (const auto& [x, scale] : BothOrders(*product.node)) {
      const Node* radicand = RadicandOf(scale);
      const std::optional<Value> mean = MeanIn(shift, scale);
      if (radicand == nullptr || !mean) continue;
      const bool epsilon_first = shapes.RankOf(radicand->input(0)) == 0;
      const auto [variance, epsilon] = BothOrders(*radicand)[epsilon_first ? 1 : 0];
      return UnfusedBatchNorm{product.node, x, scale, shift, *mean, variance, epsilon};
    }
  }
  return std::nullopt;
}

bool UnfusedBatchNorm::UsesStoredStatistics() const {
  return std::ranges::all_of(std::array{mean, variance}, [](Value statistic) {
    const Node& source = StorageOf(statistic);
    return HasTrait(source, kIsVariable | kTakesFeed) || IsOneOf(source, {Op::kConst, Op::k_Arg});
  });
}

const Node* UnfusedBatchNorm::ModeSelector() const {
  for (const Value statistic : {mean, variance}) {
    const Node* source = Behind(statistic, kReshapes).node;
    if (IsMerge(source->op()) || (HasTrait(*source, kChooses) && !IsSwitch(source->op()))) {
      return source;
    }
  }
  return nullptr;
}

}  // namespace graphfold
