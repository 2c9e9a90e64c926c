#pragma once

#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "passes/transforms/training/deployed_graph.h"

// What TFLite's converter makes of each op in an int8 model, as of TensorFlow 2.19.
namespace graphfold {

enum class Int8Kernel {
  kNone,
  // Each output element is an input element or zero, so nothing is rounded.
  kMoves,
  // It rounds its results to the range of its input.
  kInterpolates,
  // Its output has a range of its own.
  kRescales,
  // The same, and a Relu or Relu6 after it is a part of it.
  kArithmetic,
  // The same, and so is a bias.
  kLayer,
  // The kernel dictates the range of its output.
  kFixedRange,
};

Int8Kernel Int8KernelOf(const Node& node);

// For kFixedRange, the lowest and highest level.
std::pair<double, double> FixedRangeOf(const Node& node, int64_t bits);

// The statistics and guards that only lead to a root, a logarithm or a divisor. Rounding would make
// a small variance 0, and take away the epsilon that keeps its inverse root finite. That root spans
// more magnitudes than one range holds, so it and its products are among them too.
absl::flat_hash_set<const Node*> NodesNearPoles(const DeployedGraph& deployed, Shapes& shapes);

// From the huge number with which attention hides a score, to the softmax. In a range that holds
// such a number, every real score would round to 0.
absl::flat_hash_set<const Node*> NodesWithMaskedScores(const Graph& graph, Constants& constants);

// GELU is spelled with ops that have no kernel, but the whole has one.
struct FusedGelus {
  explicit FusedGelus(const DeployedGraph& deployed);

  // The last node of each, and the others.
  absl::flat_hash_set<const Node*> results;
  absl::flat_hash_set<const Node*> interior;
};

}  // namespace graphfold
