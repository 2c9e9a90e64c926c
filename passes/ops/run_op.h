#pragma once

#include <vector>

#include "absl/types/span.h"
#include "passes/base/resources.h"
#include "passes/ir/node.h"

// How the runtime computes one node.
namespace graphfold {

// Whether the op's record has `run` or `evaluate`.
bool CanRun(Op op);

// Like Evaluate(), but it tries the record's `run` first, which declines by giving nothing. If the
// op has no shape rule, `run` gets no shapes. It gets half and bfloat16 as floats, if it declines
// them. A variable's value stands for its handle, and the stack of a list's elements for the list.
std::vector<Tensor> RunOp(const Node& node, absl::Span<const Tensor> inputs,
                          const Resources& resources);

}  // namespace graphfold
