#pragma once

#include <cstddef>
#include <optional>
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
  // A node that a quantizing pass looked at.
  struct Precision {
    std::string node;
    std::string op;
    // Empty in the main graph.
    std::string function;
    // Why it stays in float; empty if it does not.
    std::string reason;
    std::optional<double> sqnr_db;
  };
  // As v1::Quantization describes it.
  struct Quantization {
    std::string cpu;
    std::string requirement;
    double min_sqnr_db = 0;
    std::optional<double> sqnr_db;
    int calibration_samples = 0;
    int test_samples = 0;
    bool is_guess = false;
    std::vector<Precision> layers;
  };
  // Of each channel of a value, over the data that the model was trained on.
  struct Moments {
    std::vector<double> means;
    std::vector<double> variances;
  };

  // The latest refusal for each node.
  absl::flat_hash_map<const Node*, Miss> misses;
  // For each batch norm that was folded; see StatisticsOf().
  std::vector<const void*> folded;
  // Batch norms that are folded, but whose nodes stay in the graph.
  absl::flat_hash_set<const Node*> retired;
  std::vector<std::string> notes;
  std::vector<Precision> left_in_float;
  std::optional<Quantization> quantization;
  // What folded batch norms knew of their outputs, by the name of the node that now gives each.
  // It is kept only for a pipeline with a pass that reads it.
  std::optional<absl::flat_hash_map<std::string, Moments>> moments;
  int passes_run = 0;
  // Those that inlining and copies of functions have added.
  size_t copied_nodes = 0;
  // Whether a pass was to freeze variables, but had no checkpoint.
  bool lacked_checkpoint = false;
  // Whether the main graph holds methods besides its signatures, each with its own copy of a layer.
  bool has_lifted_methods = false;
};

}  // namespace graphfold
