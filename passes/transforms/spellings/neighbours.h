#pragma once

#include <initializer_list>

#include "absl/functional/function_ref.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/simplify/matching.h"

// Grappler simplifies a graph before it fuses ops, so two nodes may come to be neighbours that
// are none in the file. These searches are bounded, and err on the side of finding one.
namespace graphfold {

// The first node behind `value` that is none of `ops`.
const Node& SourceOf(Value value, std::initializer_list<Op> ops = {Op::kIdentity});

// The node of one of `ops` whose output may come to take the place of `value`; or null.
const Node* FindEventualSource(Value value, absl::Span<const Op> ops, Constants& constants);

// Whether a node that `is_wanted` may come to read the output of `node`.
bool HasEventualReader(const Node& node, absl::FunctionRef<bool(const Node&)> is_wanted,
                       Constants& constants);

// Whether only one of a convolution and its eventual reader has its channels first, though no
// Transpose lies between them. False in a graph that no pass has edited: a fold that refuses
// such a pair promises to leave the graph as it is.
bool MixesLayouts(const Node& convolution, const Node& reader, PassContext& context);

// Add, AddV2 or Sub.
bool IsSum(Op op);

// Puts a Snapshot before one input of `reader`. Grappler keeps it, where it would remove an
// Identity, and it copies nothing that only it reads.
void InsertSnapshot(const Node& reader, int slot, Rewriter& rewriter);

}  // namespace graphfold
