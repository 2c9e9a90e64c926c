#pragma once

#include "passes/ops/evaluation.h"

namespace graphfold::run {

// An Einsum of one or two float tensors, unless its output repeats a label.
Tensors Einsum(const Evaluation& op);

}  // namespace graphfold::run
