#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "passes/base/cancellation.h"
#include "passes/ir/graph.h"

namespace graphfold {

// InvalidArgument, naming the node, unless the graph has what passes rely on: each
// known op has the inputs that it takes, each edge comes from an output that
// exists, each Const holds a tensor of its type, and every cycle is a loop.
// An edge of the wrong type is only noted in Graph::types, since a pass may repair it.
// A graph that has passed is not looked at again.
absl::Status Verify(const Graph& graph, const Cancellation& cancellation = Cancellation());

// The checks of Verify() for a graph that passed them before `edited` were edited. The result
// is the first edge from or to one of them that has the wrong type, as its reader and slot.
absl::StatusOr<std::optional<Link>> VerifyEdits(const Graph& graph, const NodeList& edited,
                                                const Cancellation& cancellation);

// InvalidArgument, naming the edge, unless each of `nodes` gets the types that it takes.
absl::Status VerifyTypes(const NodeList& nodes);

// The InvalidArgument that names an edge of the wrong type.
absl::Status TypeError(Link edge);

// Whether a value of type `given` may be read as `wanted`. An unknown type fits any.
inline bool TypeFits(DType given, DType wanted) {
  return given == wanted || given == DType::kInvalid || wanted == DType::kInvalid;
}

// The checks on one node, as it would be with the op `def` and with `attrs`. For a
// pass whose edit the user dictates. The message does not name the node.
absl::Status VerifyAs(const Node& node, const OpDef& def, absl::Span<const Attr> attrs);

}  // namespace graphfold
