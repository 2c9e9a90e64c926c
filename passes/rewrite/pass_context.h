#pragma once

#include <any>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "passes/analysis/constants.h"
#include "passes/analysis/control_flow.h"
#include "passes/analysis/refusal.h"
#include "passes/analysis/shapes.h"
#include "passes/base/errors.h"
#include "passes/base/resources.h"
#include "passes/base/status_macros.h"
#include "passes/ir/model.h"
#include "passes/rewrite/findings.h"
#include "passes/rewrite/pass_arguments.h"
#include "passes/rewrite/rewriter.h"

namespace graphfold {

class PassContext;

// One run of one pass over a model, which takes the graphs of the model one at a time.
struct PassRunState {
  // Calls `edit` on the body of `function`, which must have been read, or on the main graph for
  // null. Then verifies what it did, and takes in its journal.
  absl::Status EditGraph(Function* function, absl::FunctionRef<absl::Status(PassContext&)> edit);

  absl::string_view pass;
  const PassArguments& arguments;
  Model& model;
  const Resources& resources;
  Findings& findings;
  bool keep_diffs = false;
  // Whether the user says what to edit, and so answers for the types of the edges.
  bool is_dictated = false;

  size_t rewrite_count = 0;
  std::vector<Journal::Rewrite> rewrites;
  // What the pass keeps from one graph to the next.
  std::any memory;
};

// All that a pass works with in one graph. A pass is a function of this. It
// returns InvalidArgument only before its first edit, so that `ignore_errors`
// can carry on with the graph as it was.
class PassContext {
 public:
  PassContext(PassRunState& run, Function* function);

  const Graph& graph() const { return rewriter_.graph(); }
  // Its nodes in file order, but for those that stand for the ends of a function.
  NodeList ComputingNodes() const;
  // Null in the main graph.
  Body* body() const { return function_ == nullptr ? nullptr : function_->body->get(); }
  // For what surrounds the graph. Nodes are edited through rewriter() alone.
  Model& model() { return run_.model; }
  Rewriter& rewriter() { return rewriter_; }
  const PassArguments& arguments() const { return run_.arguments; }
  const Resources& resources() const { return run_.resources; }
  Findings& findings() { return run_.findings; }

  // These two forget what an edit outdates.
  Constants& constants() { return constants_; }
  Shapes& shapes() { return shapes_; }
  // As of the first call. Later edits can only make it more cautious than it need be.
  const ControlFlow& control_flow();
  // Makes the next call of control_flow() a first one.
  void RenewControlFlow() { control_flow_.reset(); }

  // The one object of this type that the pass keeps from graph to graph, made of `arguments`.
  template <typename T, typename... Arguments>
  T& Remembered(Arguments&&... arguments) {
    if (!run_.memory.has_value()) run_.memory.emplace<T>(std::forward<Arguments>(arguments)...);
    return *std::any_cast<T>(&run_.memory);
  }

  // Copies `original`, whose body must have been read, and calls `edit` on the copy's body.
  absl::StatusOr<Function*> EditCopy(const Function& original, absl::string_view suffix,
                                     absl::FunctionRef<absl::Status(PassContext&)> edit);
  // Counts nodes that are about to be copied from a function against the pipeline's limit.
  absl::Status CountCopied(size_t nodes);
  // Fails once the request is cancelled, or has spent its budget.
  absl::Status CheckLimits() const {
    GF_RETURN_IF_ERROR(resources().budget.FirstRefusal());
    return resources().cancellation.Check();
  }

  // The one way to say why not. The report tells of it if `node` is still there at the end.
  void Missed(const Node& node, Refusal refusal, bool is_batch_norm = true);
  // Counts a batch norm as folded. `node` gets no remark, even if it stays.
  void Folded(const Node& node, const void* statistics);
  // A sentence for the report, on what the pass assumed or did.
  void Note(std::string note) { findings().notes.push_back(std::move(note)); }

 private:
  PassRunState& run_;
  Function* function_;
  Rewriter rewriter_;
  Constants constants_;
  Shapes shapes_;
  std::optional<ControlFlow> control_flow_;
};

}  // namespace graphfold
