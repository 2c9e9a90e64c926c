#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "passes/analysis/refusal.h"
#include "passes/ir/function.h"

namespace graphfold {

// What the passes of one pipeline have to tell the user, and one another.
struct Findings {
  struct Miss {
    Refusal refusal;
    absl::string_view pass;
    bool is_batch_norm = false;
    // The refusal holds only while the node has this op.
    Op op;
  };

  // The latest refusal for each node.
  absl::flat_hash_map<const Node*, Miss> misses;
  // For each batch norm that was folded; see StatisticsOf().
  std::vector<const void*> folded;
  // Batch norms that are folded, but whose nodes stay in the graph.
  absl::flat_hash_set<const Node*> retired;
  std::vector<std::string> notes;
  int passes_run = 0;
  // Those that inlining and copies of functions have added.
  size_t copied_nodes = 0;
  // Whether a pass was to freeze variables, but had no checkpoint.
  bool lacked_checkpoint = false;
  // Whether the main graph holds methods besides its signatures, each with its own copy of a layer.
  bool has_lifted_methods = false;
};

}  // namespace graphfold
