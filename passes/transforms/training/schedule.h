#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/training/node_maker.h"

// When, in the life of a training graph, a pass and its effects may come.
namespace graphfold {

// InvalidArgument if the graph has an optimizer, whose gradients would go on
// describing the graph as it was.
absl::Status CheckHasNoOptimizer(const Graph& graph);

// The pass argument `parameter`, if it is given; InvalidArgument if it is negative.
absl::StatusOr<std::optional<int64_t>> DelayArgument(const PassContext& context,
                                                     absl::string_view parameter);

// The test `step >= delay`. All layers share one, so that in any run they agree.
class StepTest {
 public:
  // Finds what the pass argument `step` names. InvalidArgument unless that is an
  // integer scalar which can be computed before the layers.
  static absl::StatusOr<StepTest> Find(PassContext& context, int64_t delay);

  // The boolean scalar. The first call adds its nodes, as `name`.
  Value Reached(const NodeMaker& make, absl::string_view name);

 private:
  StepTest(Value step, DType dtype, int64_t delay) : step_(step), dtype_(dtype), delay_(delay) {}

  Value step_;
  DType dtype_;
  int64_t delay_;
  std::optional<Value> reached_;
};

}  // namespace graphfold
