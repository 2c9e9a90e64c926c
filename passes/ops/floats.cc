#include "passes/ops/floats.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

namespace graphfold {

std::optional<Tensor> AlignedFloats(const Tensor& tensor, const MemoryBudget& budget) {
  if (tensor.dtype() != DType::kFloat) return std::nullopt;
  const SharedBytes& bytes = tensor.bytes();
  if (std::bit_cast<uintptr_t>(bytes.data()) % alignof(float) == 0) return tensor;
  return MakeFloats(tensor.shape(), {.budget = budget},
                    [&](float* out) { std::memcpy(out, bytes.data(), bytes.size()); });
}

std::optional<Tensor> MakeFloats(const Shape& shape, const Resources& resources,
                                 absl::FunctionRef<void(float*)> fill) {
  const std::optional<int64_t> count = ElementCount(shape);
  if (!count) return std::nullopt;
  absl::StatusOr<Buffer> buffer = resources.budget.Allocate(*count * sizeof(float));
  if (!buffer.ok()) return std::nullopt;
  if (*count > 0) fill(static_cast<float*>(static_cast<void*>(buffer->data())));
  if (!resources.cancellation.Check().ok()) return std::nullopt;
  return *Tensor::View(DType::kFloat, shape, std::move(*buffer).Freeze());
}

Tensors MakeFloats(const Evaluation& op, const Shape& shape, absl::FunctionRef<void(float*)> fill) {
  if (ElementCount(shape).value_or(0) * sizeof(float) > op.most_bytes) return {};
  std::optional<Tensor> tensor = MakeFloats(shape, op.resources, fill);
  return tensor ? Tensors{*std::move(tensor)} : Tensors();
}

}  // namespace graphfold
