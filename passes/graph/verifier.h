#pragma once

#include "absl/status/status.h"
#include "passes/base/cancellation.h"
#include "passes/graph/graph.h"

namespace graphfold {

// InvalidArgument, naming the node, unless the graph has what passes rely on: each
// known op has the inputs that it takes, each edge comes from an output that
// exists, each Const holds a tensor of its type, and every cycle is a loop.
absl::Status Verify(const Graph& graph, const Cancellation& cancellation = Cancellation());

// The checks on one node, as it would be with the op `def` and with `attrs`. For a
// pass whose edit the user dictates. The message does not name the node.
absl::Status VerifyAs(const Node& node, const OpDef& def, absl::Span<const Attr> attrs);

}  // namespace graphfold
