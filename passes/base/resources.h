#pragma once

#include <cstddef>
#include <functional>

#include "passes/base/cancellation.h"
#include "passes/base/memory_budget.h"

namespace graphfold {

// Bounds on what a request may ask for, well above what real models need.
struct Limits {
  // In the model as it arrives.
  size_t max_nodes = 5'000'000;
  // Of messages in a text proto, of function calls, and of named pipelines.
  int max_nesting = 64;
  // Nodes that inlining functions may add.
  size_t max_inlined_nodes = 2'000'000;
  // Passes in a pipeline, once named pipelines are expanded.
  size_t max_passes = 256;
};

// Calls `task(0)` to `task(count - 1)`, on any threads, and returns when all are done.
using ParallelFor = std::function<void(size_t count, const std::function<void(size_t)>& task)>;

inline void RunInOrder(size_t count, const std::function<void(size_t)>& task) {
  for (size_t i = 0; i < count; ++i) task(i);
}

// What a node takes in the graph and its analyses.
inline constexpr size_t kBytesPerNode = 1536;

// What one request may use.
struct Resources {
  MemoryBudget budget = MemoryBudget();
  Cancellation cancellation = Cancellation();
  Limits limits;
  // Spreads kernels over large tensors. Results never depend on how.
  ParallelFor parallel_for = RunInOrder;
  // Asks the host for room before reading or inlining adds that many nodes, or
  // what is as large, which the budget does not see.
  std::function<absl::Status(size_t nodes)> claim_nodes = [](size_t) { return absl::OkStatus(); };
};

}  // namespace graphfold
