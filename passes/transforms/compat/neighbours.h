#pragma once

#include "absl/functional/function_ref.h"
#include "passes/analysis/pass_context.h"

// Grappler simplifies a graph before it fuses ops, so two nodes may come to be neighbours that
// are none in the file. These searches are bounded, and err on the side of finding one.
namespace graphfold {

// The node of this op whose output `reader` may come to read as its first input; or null.
const Node* FindEventualInput(const Node& reader, Op op, Constants& constants);

// Whether a node that `is_wanted` may come to read the output of `node`.
bool HasEventualReader(const Node& node, absl::FunctionRef<bool(const Node&)> is_wanted,
                       Constants& constants);

// Add, AddV2 or Sub.
bool IsSum(Op op);

// Adds a Const for `reader`, in the branch and loop frame of `sibling`, another of its inputs.
Value AddConstantBeside(const Node& reader, Value sibling, absl::string_view suffix,
                        const Tensor& value, PassContext& context);

}  // namespace graphfold
