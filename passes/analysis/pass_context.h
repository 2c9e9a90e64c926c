#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "passes/analysis/constants.h"
#include "passes/analysis/pass_arguments.h"
#include "passes/analysis/refusal.h"
#include "passes/analysis/shapes.h"
#include "passes/base/errors.h"
#include "passes/base/resources.h"
#include "passes/base/status_macros.h"
#include "passes/graph/model.h"
#include "passes/graph/rewriter.h"

namespace graphfold {

// What the passes of one pipeline have to tell the user.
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
  size_t inlined_nodes = 0;
  // Whether a pass was to freeze variables, but had no checkpoint.
  bool lacked_checkpoint = false;
};

// All that one run of one pass works with. A pass is a function of this. It
// returns InvalidArgument only before its first edit, so that `ignore_errors`
// can carry on with the graph as it was.
class PassContext {
 public:
  PassContext(absl::string_view pass, const PassArguments& arguments, Model& model,
              const Resources& resources, Findings& findings, bool keep_diffs)
      : pass_(pass),
        arguments_(arguments),
        model_(model),
        resources_(resources),
        findings_(findings),
        rewriter_(model.graph, keep_diffs),
        constants_(resources),
        shapes_(model.graph, constants_) {
    rewriter_.AddListener(constants_.listener());
    rewriter_.AddListener(shapes_.listener());
  }

  const Graph& graph() const { return model_.graph; }
  // For what surrounds the graph. Nodes are edited through rewriter() alone.
  Model& model() { return model_; }
  Rewriter& rewriter() { return rewriter_; }
  const PassArguments& arguments() const { return arguments_; }
  const Resources& resources() const { return resources_; }
  Findings& findings() { return findings_; }
  Constants& constants() { return constants_; }
  Shapes& shapes() { return shapes_; }

  // Fails once the request is cancelled, or has spent its budget.
  absl::Status CheckCancelled() const {
    GF_RETURN_IF_ERROR(resources_.budget.FirstRefusal());
    return resources_.cancellation.Check();
  }

  // Gives `node` a remark, if it is still there when the pipeline ends.
  void Missed(const Node& node, Refusal refusal, bool is_batch_norm = true) {
    findings_.misses.insert_or_assign(&node,
                                      Findings::Miss{refusal, pass_, is_batch_norm, node.op()});
  }
  // Counts a batch norm as folded. `node` gets no remark, even if it stays.
  void Folded(const Node& node, const void* statistics) {
    findings_.folded.push_back(statistics);
    if (!node.erased()) findings_.retired.insert(&node);
  }
  // A sentence for the report.
  void Note(std::string note) { findings_.notes.push_back(std::move(note)); }

  // Counts nodes that inlining is about to add against the pipeline's limit.
  absl::Status CountInlined(size_t nodes) {
    const size_t limit = resources_.limits.max_inlined_nodes;
    if ((findings_.inlined_nodes += nodes) <= limit) return resources_.claim_nodes(nodes);
    return PastLimit("inlining the functions would add more than ", limit, " nodes");
  }

 private:
  absl::string_view pass_;
  const PassArguments& arguments_;
  Model& model_;
  const Resources& resources_;
  Findings& findings_;
  Rewriter rewriter_;
  Constants constants_;
  Shapes shapes_;
};

}  // namespace graphfold
