#pragma once

#include "passes/rewrite/pass_context.h"

// The rules of simplify_convolutions. Each is the function of a Rule.
namespace graphfold {

bool JoinSplitConvolutions(const Node& concat, PassContext& context);
bool JoinParallelBranches(const Node& sum, PassContext& context);
bool SpellAtrousAsDilations(const Node& to_space, PassContext& context);

}  // namespace graphfold
