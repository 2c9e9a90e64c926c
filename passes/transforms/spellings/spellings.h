#pragma once

#include "absl/status/status.h"
#include "passes/rewrite/pass_arguments.h"

// TensorFlow rewrites each graph as it loads it, and gets a few spellings wrong. The table in
// spellings.cc replaces them with equal ones that it gets right; docs/runtimes.md lists them.
namespace graphfold {

class PassContext;
struct Module;

// The arguments of AvoidRuntimeFaults. The first says whether an earlier pass changed something.
// The others switch off rows, for a module that no pass has yet seen.
inline constexpr char kIsGraphEdited[] = "is_graph_edited";
PassArguments RowsToSpare(const Module& module);

// Applies the whole table. Every pipeline ends with this.
absl::Status AvoidRuntimeFaults(PassContext& context);

// Applies the row for layer norms alone. Its safe form ends in a scale and a shift, which a
// fold must see now, or a second run would find more to do.
absl::Status RespellLayerNorms(PassContext& context);

}  // namespace graphfold
