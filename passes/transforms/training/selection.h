#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "passes/rewrite/pass_context.h"

// Which nodes the training passes see, and which they leave alone.
namespace graphfold {

// The nodes that the pass argument `skip` names, by their own name or that of a scope around them.
class SkipList {
 public:
  explicit SkipList(const PassContext& context);

  bool Contains(const Node& node) const;
  // InvalidArgument if a name fits no node of `graph`.
  absl::Status CheckNames(const Graph& graph) const;

 private:
  absl::Span<const std::string> names_;
  absl::flat_hash_set<absl::string_view> set_;
};

enum class Calls { kOfLayers, kAll };

// Inlines the calls that the outputs need, so that a pass sees their nodes beside the variables.
// A call stays if it is skipped, or if inlining would change how its gradient is computed.
absl::Status InlineForTraining(Calls wanted, const SkipList& skipped, PassContext& context);

// Inlining hands each handle on through an Identity, which would hide its variable.
void BypassHandleIdentities(PassContext& context);

// Marks, by id, each layer that nothing needs and whose weights another layer uses, and all that
// is computed from such a layer. Keras leaves one behind when it builds a model in a graph.
std::vector<bool> UnusedCopies(const Graph& graph);

}  // namespace graphfold
