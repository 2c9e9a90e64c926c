#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "passes/ops/evaluation.h"

// What evaluators share that only move elements. Each result has the type of `source`, and is
// empty past a limit.
namespace graphfold {

// A tensor of runs of `length` elements, which begin at the offsets that `next()` gives. A negative
// offset stands for zeros.
Tensors CopyRuns(const Evaluation& op, const Tensor& source, const Shape& shape, int64_t length,
                 absl::FunctionRef<int64_t()> next);

// A view of a tensor, each of whose axes moves through the source by a stride.
struct StridedView {
  Shape counts;
  Shape strides;
  int64_t start = 0;
};

// The view of a tensor of this shape whose axis i is the tensor's axis `order[i]`.
StridedView Permuted(const Shape& shape, absl::Span<const int64_t> order);

// The elements of `view` in row-major order, as a tensor of this shape.
Tensors CopyView(const Evaluation& op, const Tensor& source, StridedView view, const Shape& shape);

// A tensor in which each index of the first `axes` axes stands for the index `map(axis, index)` of
// the source, or for zeros if that is negative. The later axes must be those of the source.
Tensors MapIndices(const Evaluation& op, const Tensor& source, const Shape& shape, int axes,
                   absl::FunctionRef<int64_t(int axis, int64_t index)> map);

}  // namespace graphfold
