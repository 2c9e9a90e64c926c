#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "passes/ops/evaluation.h"

// What evaluators share that work on whole rows of floats.
namespace graphfold {

inline bool IsNarrowFloat(DType dtype) {
  return dtype == DType::kHalf || dtype == DType::kBfloat16;
}

// `tensor`, or a copy if its floats are not aligned. Nothing for another type, or past the budget.
std::optional<Tensor> AlignedFloats(const Tensor& tensor, const MemoryBudget& budget);

// The elements of a tensor that AlignedFloats() or MakeFloats() gave.
inline const float* FloatsIn(const Tensor& tensor) {
  return static_cast<const float*>(static_cast<const void*>(tensor.bytes().data()));
}

// A tensor whose floats `fill` writes. Nothing past the budget, or on cancellation.
std::optional<Tensor> MakeFloats(const Shape& shape, const Resources& resources,
                                 absl::FunctionRef<void(float*)> fill);
// The same as the output of an op, within the op's limit.
Tensors MakeFloats(const Evaluation& op, const Shape& shape, absl::FunctionRef<void(float*)> fill);

}  // namespace graphfold
