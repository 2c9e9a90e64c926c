#pragma once

#include "passes/rewrite/pass_context.h"

namespace graphfold {

// Drops the nodes that no input or output needs.
void DropUnneededNodes(PassContext& context);

// Drops the functions that nothing in the model calls or names.
void DropUnneededFunctions(PassContext& context);

}  // namespace graphfold
