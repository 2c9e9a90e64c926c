#include "passes/transforms/quantize/guessed_statistics.h"

#include <algorithm>
#include <utility>

#include "passes/transforms/quantize/moments.h"

namespace graphfold {
namespace {

// Layers respond more strongly to what they were trained on, and clipping costs more than a bit.
void AddHeadroom(Statistics& statistics, const Graph& graph) {
  constexpr float kHeadroom = 2;
  std::vector<bool> follows_layer(graph.id_limit());
  for (const Node* node : graph.ProducersFirst()) {
    const auto follows = [&](const Input& input) { return follows_layer[input.node->id()]; };
    follows_layer[node->id()] = RecordOf(node->op()).layer.kind != LayerForm::Kind::kNone ||
                                std::ranges::any_of(node->inputs(), follows);
    const auto found = statistics.find(node->output());
    if (found == statistics.end() || !follows_layer[node->id()]) continue;
    Interval& range = found->second.range;
    range = {range.low * kHeadroom, range.high * kHeadroom};
    if (node->op() == Op::kRelu6) range.high = std::min(range.high, 6.0F);
  }
}

// The batch norms saw real data.
void PreferMoments(Statistics& statistics, PassContext& context) {
  for (auto& [value, estimate] : StatisticsFromMoments(context)) {
    const auto found = statistics.find(value);
    if (found == statistics.end() || estimate.range.low > estimate.range.high) continue;
    const Shape& shape = found->second.shape;
    if (shape.empty() || shape.back() != std::ssize(estimate.means)) continue;
    estimate.shape = shape;
    found->second = std::move(estimate);
  }
}

}  // namespace

void ExpectRealData(Statistics& statistics, PassContext& context) {
  AddHeadroom(statistics, context.graph());
  PreferMoments(statistics, context);
}

}  // namespace graphfold
