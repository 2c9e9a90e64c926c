// The lists and arrays of tensors that loops read and fill. The runtime holds a list as the stack
// of its elements, so those must agree in shape. One that is only reserved has the shape [n, 0].

#include <algorithm>
#include <cstring>

#include "passes/ops/families.h"

namespace graphfold {
namespace {

namespace shape {

// The shape that an op on a tensor list declares for its elements. A scalar says nothing, and
// the kernels do not check a shape that is computed.
template <int kSlot>
PartialShape ListElement(const Operands& in) {
  return in.ints(kSlot) && in.shape(kSlot)->size() == 1 ? SpelledShape(in, kSlot) : std::nullopt;
}

PartialShape Stacked(const PartialShape& element, int64_t count) {
  return element ? WithAxis(element, 0, std::max(count, kUnknownSize)) : std::nullopt;
}

PartialShape ListStack(const Operands& in) {
  return Stacked(ListElement<1>(in), in.node.IntAttr("num_elements").value_or(kUnknownSize));
}

PartialShape ListGather(const Operands& in) {
  return Stacked(ListElement<2>(in), in.Ranked(1, 1)[0]);
}

PartialShape ArrayGather(const Operands& in) {
  return Stacked(ShapeAttr(in.node, "element_shape"), in.Ranked(1, 1)[0]);
}

}  // namespace shape

namespace run {

// Nothing unless `index` is a scalar that names an element of `list`.
std::optional<int64_t> IndexInto(const Tensor& list, const Tensor& index) {
  if (list.rank() == 0 || index.size() != 1) return std::nullopt;
  const int64_t at = index.IntAt(0);
  return at >= 0 && at < list.shape()[0] ? std::optional(at) : std::nullopt;
}

Tensors AsTensors(const absl::StatusOr<Tensor>& tensor) {
  return tensor.ok() ? Tensors{*tensor} : Tensors();
}

Tensors Stack(const Evaluation& op) {
  return op.inputs[0].size() > 0 ? Tensors{op.inputs[0]} : Tensors();
}

Tensors Reserve(const Evaluation& op) {
  if (op.inputs[1].size() != 1) return {};
  const DType dtype = op.node().TypeAttr("element_dtype").value_or(DType::kInvalid);
  return AsTensors(Tensor::View(dtype, {op.inputs[1].IntAt(0), 0}, {}));
}

Tensors GetItem(const Evaluation& op) {
  const Tensor& list = op.inputs[0];
  const std::optional<int64_t> index = IndexInto(list, op.inputs[1]);
  if (!index || list.size() == 0) return {};
  const size_t bytes = list.bytes().size() / list.shape()[0];
  return AsTensors(Tensor::View(list.dtype(), {list.shape().begin() + 1, list.shape().end()},
                                list.bytes().Slice(*index * bytes, bytes)));
}

Tensors SetItem(const Evaluation& op) {
  const Tensor& list = op.inputs[0];
  const Tensor& item = op.inputs[2];
  const std::optional<int64_t> index = IndexInto(list, op.inputs[1]);
  if (!index || item.size() == 0) return {};
  const Shape shape = *WithAxis(item.shape(), 0, list.shape()[0]);
  if (!ElementCount(shape) || (list.size() > 0 && list.shape() != shape)) return {};
  absl::StatusOr<Buffer> buffer = op.resources.budget.Allocate(shape[0] * item.bytes().size());
  if (!buffer.ok()) return {};
  if (list.size() == 0) std::memset(buffer->data(), 0, buffer->size());
  std::ranges::copy(list.bytes().view(), buffer->data());
  std::ranges::copy(item.bytes().view(), buffer->data() + *index * item.bytes().size());
  return AsTensors(Tensor::View(item.dtype(), shape, std::move(*buffer).Freeze()));
}

}  // namespace run

}  // namespace

std::vector<OpRecord> TensorListOps() {
  using enum Op;
  return {
      {.ops = {kTensorListFromTensor}, .run = run::Stack},
      {.ops = {kTensorListReserve}, .run = run::Reserve},
      {.ops = {kTensorListSetItem}, .run = run::SetItem},
      RunBy(run::GetItem, {{kTensorListGetItem}, kSizedByValues, OneShape<shape::ListElement<2>>}),
      RunBy(run::Stack, {{kTensorListStack}, kSizedByValues, OneShape<shape::ListStack>}),
      {{kTensorListGather}, 0, OneShape<shape::ListGather>},
      {{kTensorArrayGatherV3}, 0, OneShape<shape::ArrayGather>},
  };
}

}  // namespace graphfold
