#pragma once

#include <string>
#include <vector>

#include "passes/ir/function.h"

// What can be told of functions without making graphs of them.
namespace graphfold {

const FunctionSummary& SummaryOf(Function& function);

// The functions that `nodes` call or name and those named in `roots`, with all that they reach
// in turn or have as gradients, in file order. All of the library, if one of those is damaged.
std::vector<Function*> FunctionsReachedFrom(const Library& library, const NodeList& nodes,
                                            absl::Span<const std::string> roots = {});

// The same for the main graph and the exported functions.
std::vector<Function*> ReachableFunctions(const Module& module);

// Drops all other functions, with their gradients. Returns whether there were any.
bool DropUnreachableFunctions(Module& module);

}  // namespace graphfold
