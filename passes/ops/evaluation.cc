#include "passes/ops/evaluation.h"

#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

// TensorFlow would not load a node whose inputs are of other types than it declares.
bool HasDeclaredTypes(const Node& node, absl::Span<const Tensor> inputs) {
  for (int slot = 0; slot < std::ssize(inputs); ++slot) {
    if (inputs[slot].dtype() != node.input_type(slot)) return false;
  }
  return true;
}

void CopyBytes(const Tensor& tensor, char* out) {
  std::memcpy(out, tensor.bytes().data(), tensor.bytes().size());
}

}  // namespace

Shape StridesOf(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = std::max<int64_t>(MultiplySizes(strides[axis - 1], shape[axis - 1]), 0);
  }
  return strides;
}

Shape BroadcastStrides(const Shape& shape, size_t rank) {
  Shape strides = StridesOf(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

Cursor Cursor::Broadcasting(const Shape& from, const Shape& to) {
  return {to, BroadcastStrides(from, to.size())};
}

void Evaluation::Encode(DType dtype, const std::vector<double>& numbers, char* out) {
  CopyBytes(Tensor::OfDoubles(dtype, {std::ssize(numbers)}, numbers), out);
}

void Evaluation::Encode(DType dtype, const Ints& numbers, char* out) {
  CopyBytes(Tensor::OfInts(dtype, {std::ssize(numbers)}, numbers), out);
}

std::optional<Evaluation> Evaluation::Of(const Node& node, absl::Span<const Tensor> inputs,
                                         size_t most_bytes, const Resources& resources) {
  if (inputs.empty()) return std::nullopt;
  Evaluation evaluation{{node}, inputs, {}, most_bytes, resources};
  for (const Tensor& input : inputs) {
    evaluation.operands.inputs.push_back(ShapeFacts::OfConstant(
        input.shape(), input.size() <= kLongestInts ? input.Ints() : std::nullopt));
  }
  const ShapeRule rule = RecordOf(node.op()).shape;
  if (rule == nullptr) return evaluation;
  for (const ShapeFacts& output : rule(evaluation.operands)) {
    if (!IsFullyKnown(output.shape) && !HasTrait(node, kSizedByValues)) return std::nullopt;
    evaluation.shapes.push_back(output.shape.value_or(Shape()));
  }
  if (evaluation.shapes.empty()) return std::nullopt;
  return evaluation;
}

std::vector<Tensor> Evaluate(const Node& node, absl::Span<const Tensor> inputs, size_t most_bytes,
                             const Resources& resources) {
  if (!HasDeclaredTypes(node, inputs) || SizeOf(node.output_type()) == 0) return {};
  const std::optional<Evaluation> evaluation = Evaluation::Of(node, inputs, most_bytes, resources);
  return evaluation ? RecordOf(node.op()).evaluate(*evaluation) : Tensors();
}

}  // namespace graphfold
