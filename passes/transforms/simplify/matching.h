#pragma once

#include <optional>

#include "passes/rewrite/pass_context.h"

// Steps that the rules of several passes take.
namespace graphfold {

// Call this before rules that let one node take over the work of several, at the start of a pass.
void ProtectReadsOfReferences(PassContext& context);

// The node of `value`, if it always computes what this op does; or null.
const Node* NodeOf(Value value, Op op);

// Whether only one edge reads `node`, so that a rule may change it or leave it behind.
bool HasOneReader(const Node& node);

// The number that a floating constant of rank 0 holds.
std::optional<double> ScalarOf(Value value, Constants& constants);

// Redefines `node`. It goes on waiting for what its constant inputs waited for, and for what
// `absorbed` did: nodes before it whose work the new operation takes over.
void Replace(const Node& node, Operation operation, const NodeList& absorbed, PassContext& context);

// Makes `node`, which does nothing to its input `slot`, give that input. Returns true, as a rule
// does.
bool ReplaceWithInput(const Node& node, int slot, PassContext& context);

// Removes `node`, whose first input has taken over its work, and gives that node its name.
void MergeIntoInput(const Node& node, PassContext& context);

// Whether `node` may stop reading its input `slot`, whose value it does not need. It may not, if
// that alone keeps it in a branch or loop, or makes a side effect run.
bool MayDropInput(const Node& node, int slot, PassContext& context);

// The same for a node that goes on depending on `kept`. That holds it in place just as well, if
// it lies as deep in branches and loops, and comes after side effects if the input does.
bool MayReadInstead(const Node& node, int slot, Value kept, PassContext& context);

// Adds a Const for `reader`, in the branch and loop frame of `sibling`, another of its inputs.
Value AddConstantBeside(const Node& reader, Value sibling, absl::string_view suffix,
                        const StoredTensor& value, PassContext& context);

// Adds a node that helps to compute `reader`, and takes its name and device from it.
Value AddHelper(const Node& reader, absl::string_view suffix, Operation operation,
                Rewriter& rewriter);

// An int32 vector, such as axes or a shape.
Tensor IntVector(absl::Span<const int64_t> values);

// The attributes of `node` that still hold once its output has another shape.
Attrs AttrsWithoutShapes(const Node& node);
// Call this for a node whose output changes its shape. TensorFlow refuses a stale annotation.
void ForgetAnnotatedShapes(const Node& node, Rewriter& rewriter);

}  // namespace graphfold
