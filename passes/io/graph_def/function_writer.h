#pragma once

#include "passes/base/rope.h"
#include "passes/ir/function.h"

namespace graphfold {

// The FunctionDef: its original bytes unless it was edited. Otherwise its signature follows
// the arguments and results that its body has left, and their types.
Rope WriteFunctionDef(const Function& function, const Module& module);

}  // namespace graphfold
