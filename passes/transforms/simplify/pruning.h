#pragma once

#include "passes/rewrite/pass_context.h"

namespace graphfold {

// Drops the nodes that no input or output needs.
void DropUnneededNodes(PassContext& context);

// Drops the control inputs of a BiasAdd that its Conv2D has too. They order nothing, and
// TensorFlow with oneDNN aborts on such a pair if the two have the same ones.
void DropRepeatedControls(PassContext& context);

// Drops the functions that nothing in the model calls or names.
void DropUnneededFunctions(PassContext& context);

}  // namespace graphfold
