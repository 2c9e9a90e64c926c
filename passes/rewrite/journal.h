#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "passes/ir/growth_meter.h"
#include "passes/ir/node.h"
#include "passes/ir/tensor_name.h"

namespace graphfold {

// What a Rewriter did, rewrite by rewrite. Its strings live as long as the graph.
class Journal {
 public:
  // A node with thousands of inputs may be touched by thousands of rewrites.
  static constexpr size_t kMostInputs = 32;

  struct NodeState {
    absl::string_view name;
    absl::string_view op;
    std::vector<TensorName> inputs;
  };
  // An added node has no `before`, and a removed one no `after`.
  struct Change {
    std::optional<NodeState> before;
    std::optional<NodeState> after;
    std::vector<absl::string_view> attributes;
  };
  struct Rewrite {
    absl::string_view rule;
    absl::string_view subject;
    std::vector<Change> changes;
    // Empty in the main graph.
    absl::string_view function;
  };

  // Without `keep_diffs` it only counts.
  Journal(bool keep_diffs, GrowthMeter& meter) : keep_diffs_(keep_diffs), meter_(meter) {}

  void Begin(absl::string_view rule, absl::string_view subject);
  void Added(const Node& node);
  // Call before each edit of `node`.
  void Editing(const Node& node, absl::string_view attribute = {});
  // For an edit that touches no node.
  void EditingGraph();
  void Close();

  // Rewrites that edited something.
  size_t count() const { return count_; }
  std::vector<Rewrite> TakeRewrites() { return std::move(rewrites_); }

 private:
  NodeState StateOf(const Node& node);

  bool keep_diffs_;
  GrowthMeter& meter_;
  size_t count_ = 0;
  bool open_edited_ = false;
  Rewrite open_;
  // The node of each change in `open_`, and the reverse.
  std::vector<const Node*> touched_;
  absl::flat_hash_map<const Node*, size_t> change_of_;
  std::vector<Rewrite> rewrites_;
};

}  // namespace graphfold
