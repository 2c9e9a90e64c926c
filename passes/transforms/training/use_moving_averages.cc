// A model that was exported in training mode normalizes each batch by its own statistics, and goes
// on updating their averages. The updates show which variables those are. Each batch norm reads
// them instead, and the updates go, so that the variables can be frozen.

#include <optional>
#include <vector>

#include "passes/analysis/batch_norm.h"
#include "passes/analysis/patterns.h"
#include "passes/io/saved_model/init_op.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/control_flow/call_inliner.h"
#include "passes/transforms/simplify/matching.h"
#include "passes/transforms/training/moving_average.h"
#include "passes/transforms/training/selection.h"
#include "passes/transforms/training/variables.h"

namespace graphfold {
namespace {

using enum Op;

// What reads the result of an update gets the variable's value.
void DropUpdate(const MovingAverage& average, Rewriter& rewriter) {
  const bool has_output = average.update->output_count() == 1;
  rewriter.Redefine(*average.update, has_output ? ReadOf(*average.variable) : Operation{kNoOp});
}

// A variable need not have the shape of the statistic that it follows.
Operation ReshapedRead(const Node& reader, const MovingAverage& average, const Shape& shape,
                       Rewriter& rewriter) {
  const Value sizes = AddHelper(reader, "/sizes", Constant(IntVector(shape)), rewriter);
  const Value read = AddHelper(reader, "/moving_average", ReadOf(*average.variable), rewriter);
  return Typed(kReshape, read.dtype(), {read, sizes});
}

Value AddVectorRead(const Node& reader, const MovingAverage& average, Rewriter& rewriter) {
  return AddHelper(reader, "/vector", ReshapedRead(reader, average, {-1}, rewriter), rewriter);
}

// FusedBatchNorm(x, gamma, beta, _, _) => FusedBatchNorm(x, gamma, beta, mean, variance)
void UseInFusedBatchNorm(const Node& node, PassContext& context) {
  const std::optional<BatchNorm> view = BatchNorm::Of(node);
  if (!view || !view->is_training || node.opaque() || IsLayerNorm(node, context.constants()))
    return;
  const std::optional<MovingAverage> mean = MovingAverage::Of(node.output(1));
  const std::optional<MovingAverage> variance = MovingAverage::Of(node.output(2));
  if (!mean || !variance) return context.Missed(node, {Reason::kMovingAveragesNotFound, &node});
  Rewriter& rewriter = context.rewriter();
  rewriter.Begin("use_moving_averages", node);
  rewriter.SetInput(node, 3, AddVectorRead(node, *mean, rewriter));
  rewriter.SetInput(node, 4, AddVectorRead(node, *variance, rewriter));
  rewriter.SetAttr(node, "is_training", AttrValue::Bool(false));
  rewriter.RemoveAttr(node, "exponential_avg_factor");
  ForgetAnnotatedShapes(node, rewriter);
  DropUpdate(*mean, rewriter);
  DropUpdate(*variance, rewriter);
  rewriter.EraseOrphans();
}

// The mean that `variance` is taken around, as tf.nn.moments spells it; or null.
const Node* MeanUnder(const Node& variance) {
  const Node* squares = NodeOf(variance.input(0), kSquaredDifference);
  if (variance.opaque() || squares == nullptr) return nullptr;
  return NodeOf(Behind(squares->input(1), kPassesInput), kMean);
}

// The shape of a statistic that keeps its reduced axes, if it runs along one axis.
std::optional<Shape> KeptShape(const Node& statistic, Shapes& shapes) {
  const PartialShape shape = shapes.Of(statistic.output());
  if (!shape || std::ranges::count(*shape, 1) + 1 < std::ssize(*shape)) return std::nullopt;
  Shape target = *shape;
  std::ranges::replace_if(
      target, [](int64_t size) { return size != 1; }, -1);
  return target;
}

// moments(x) => the two averages, wherever the arithmetic of the batch norm reads them.
void UseForMoments(const Node& variance, PassContext& context) {
  const Node* mean = MeanUnder(variance);
  if (mean == nullptr) return;
  std::vector<MovingAverage> averages;
  std::vector<Shape> shapes;
  for (const Node* statistic : {mean, &variance}) {
    const std::optional<MovingAverage> average = MovingAverage::Of(statistic->output());
    const std::optional<Shape> shape = KeptShape(*statistic, context.shapes());
    if (!average || !shape || VariableType(*average->variable) != statistic->output_type()) return;
    averages.push_back(*average);
    shapes.push_back(*shape);
  }
  Rewriter& rewriter = context.rewriter();
  rewriter.Begin("use_moving_averages", variance);
  for (const size_t i : {0, 1}) {
    const Node& statistic = i == 0 ? *mean : variance;
    rewriter.Redefine(statistic, ReshapedRead(statistic, averages[i], shapes[i], rewriter));
    DropUpdate(averages[i], rewriter);
  }
  rewriter.EraseOrphans();
}

// A masked or synchronized batch norm, for example, would otherwise stay in training mode
// unnoticed.
void NoteOtherUpdates(PassContext& context) {
  const Graph& graph = context.graph();
  const std::vector<bool> needed = Ancestry(graph, PinnedNodes(graph));
  const std::vector<bool> runs_at_init = Ancestry(graph, InitOps(context.model()));
  for (const Node* node : graph.Nodes()) {
    if (!HasTrait(*node, kUpdatesVariable) || !needed[node->id()] || runs_at_init[node->id()])
      continue;
    context.Missed(*node, Because("it is no update of a plain batch norm. If it belongs to another "
                                  "kind, that still normalizes by its batch"));
  }
}

}  // namespace

absl::Status UseMovingAverages(PassContext& context) {
  const Graph& graph = context.graph();
  if (!HasTrait(graph, kIsVariable) && !HasTrait(graph, kBatchNorm)) return absl::OkStatus();
  const std::vector<bool> needed = Ancestry(graph, PinnedNodes(graph));
  NodeList calls = graph.Nodes();
  std::erase_if(calls, [&](const Node* node) { return !needed[node->id()]; });
  GF_RETURN_IF_ERROR(InlineCalls(calls, context));
  BypassHandleIdentities(context);
  const ControlFlow flow(graph);
  for (const Node* node : graph.ProducersFirst()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    // One side of a branch on the learning phase is left to --set.
    if (node->erased() || flow.DepthOf(*node) > 0) continue;
    if (HasTrait(*node, kBatchNorm)) UseInFusedBatchNorm(*node, context);
    if (node->op() == kMean) UseForMoments(*node, context);
  }
  NoteOtherUpdates(context);
  return absl::OkStatus();
}

}  // namespace graphfold
