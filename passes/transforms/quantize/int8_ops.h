#pragma once

#include "passes/transforms/quantize/int8_plan.h"

namespace graphfold {

// Replaces the layers of `plan` with TensorFlow's int8 ops. Each float value that is still read
// keeps its name.
void EmitInt8Ops(const Int8Plan& plan, Rewriter& rewriter);

}  // namespace graphfold
