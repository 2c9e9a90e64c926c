#include "passes/ops/run_op.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "passes/ops/floats.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

// The type of the tensor that stands for a value of the `declared` type.
DType HeldAs(DType declared, const Node& node) {
  if (declared == DType::kResource) return node.TypeAttr("dtype").value_or(declared);
  return declared == DType::kVariant ? node.TypeAttr("element_dtype").value_or(declared) : declared;
}

std::optional<Tensor> Widened(const Tensor& tensor, const Resources& resources) {
  if (!IsNarrowFloat(tensor.dtype())) return tensor;
  return MakeFloats(tensor.shape(), resources, [&](float* out) {
    for (int64_t i = 0; i < tensor.size(); ++i) out[i] = static_cast<float>(tensor.DoubleAt(i));
  });
}

// TensorFlow's kernels for CPUs also compute such ops in float, and round once.
Tensors RunInFloat(Evaluator run, const Evaluation& op) {
  if (std::ranges::none_of(op.inputs, IsNarrowFloat, &Tensor::dtype)) return {};
  Tensors inputs;
  for (const Tensor& input : op.inputs) {
    std::optional<Tensor> wide = Widened(input, op.resources);
    if (!wide) return {};
    inputs.push_back(*std::move(wide));
  }
  Evaluation wide = op;
  wide.inputs = inputs;
  Tensors outputs = run(wide);
  if (outputs.empty() || !IsNarrowFloat(op.node().output_type())) return outputs;
  const Tensor& result = outputs.front();
  int64_t position = 0;
  return op.Compute(result.shape(), [&] { return Real(result.DoubleAt(position++)); });
}

}  // namespace

bool CanRun(Op op) { return RecordOf(op).run != nullptr || RecordOf(op).evaluate != nullptr; }

std::vector<Tensor> RunOp(const Node& node, absl::Span<const Tensor> inputs,
                          const Resources& resources) {
  if (SizeOf(HeldAs(node.output_type(), node)) == 0) return {};
  for (int slot = 0; slot < std::ssize(inputs); ++slot) {
    if (inputs[slot].dtype() != HeldAs(node.input_type(slot), node)) return {};
  }
  constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();
  const std::optional<Evaluation> op = Evaluation::Of(node, inputs, kNoLimit, resources);
  if (!op) return {};
  const OpRecord& record = RecordOf(node.op());
  Tensors outputs = record.run != nullptr ? record.run(*op) : Tensors();
  if (outputs.empty() && record.run != nullptr) outputs = RunInFloat(record.run, *op);
  if (outputs.empty() && record.evaluate != nullptr) outputs = record.evaluate(*op);
  return outputs;
}

}  // namespace graphfold
