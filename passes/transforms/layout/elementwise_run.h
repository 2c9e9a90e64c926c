#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {

// `start`, and the elementwise ops through which all of it goes into the first inputs of nodes that
// are an end. They would give the same elements if `start` had another shape, which may or may not
// keep its last axis. Nothing if there is no such run.
std::optional<NodeList> ElementwiseRun(const Node& start,
                                       absl::FunctionRef<bool(const Node&)> is_end,
                                       bool keeps_last_axis, Shapes& shapes);

}  // namespace graphfold
