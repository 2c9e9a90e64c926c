#pragma once

#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {

// A small rewrite. Its function states the equation in a comment, looks at the graph around one
// node, and either edits and returns true, or declines. It must bring the graph nearer to an end.
struct Rule {
  // The name of the rewrite in a report.
  absl::string_view name;
  // The ops of the nodes that it starts from.
  std::vector<Op> roots;
  bool (*apply)(const Node& root, PassContext& context);
};

// Applies `rules` until none has anything left to do, and erases the nodes that they leave
// unused. Of the rules for one node, the first that applies wins.
absl::Status ApplyRules(absl::Span<const Rule> rules, PassContext& context);

}  // namespace graphfold
