#pragma once

#include <vector>

#include "passes/ir/function.h"

// What can be told of functions without making graphs of them.
namespace graphfold {

const FunctionSummary& SummaryOf(Function& function);

// The functions that the main graph calls or names, directly or through other functions
// or as their gradients, in file order. All of them, if one of those is damaged.
std::vector<Function*> ReachableFunctions(const Module& module);

// Drops all other functions, with their gradients. Returns whether there were any.
bool DropUnreachableFunctions(Module& module);

}  // namespace graphfold
