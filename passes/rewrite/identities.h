#pragma once

#include "passes/rewrite/rewriter.h"

// A node that has become needless is first made an Identity, which is always
// right, and then removed where names, branches and control edges allow.
namespace graphfold {

// Removes an Identity so that its readers read its input, if that changes nothing
// that the graph does. Returns whether it went.
bool BypassIdentity(const Node& identity, Rewriter& rewriter);

// Removes an Identity that is its input's only reader, and gives that node its
// name, if that changes nothing that the graph does. Returns whether it went.
bool MergeIdentityIntoInput(const Node& identity, Rewriter& rewriter);

// Makes output 0 of `node`, of type `dtype`, be `value`. No other output may be in use.
void Forward(const Node& node, Value value, DType dtype, Rewriter& rewriter);

}  // namespace graphfold
