#pragma once

#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "passes/analysis/call_site.h"
#include "passes/transforms/saved_objects/weight_index.h"

namespace graphfold {

// The main graph, or the body of a function whose weights may be stored elsewhere.
struct WeightHolder {
  // Null for the main graph.
  Function* function;
  // The Consts with weights, and the number of each.
  std::vector<std::pair<const Node*, size_t>> constants;
  // Those whose functions are holders too.
  std::vector<CallSite> sites;
};

// The main graph, `roots`, and the functions that they run, callers first. `roots` are the exported
// functions that may get more arguments.
std::vector<WeightHolder> WeightHoldersOf(absl::Span<Function* const> roots, const Module& module,
                                          WeightIndex& weights);

}  // namespace graphfold
