#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <type_traits>
#include <vector>

#include "passes/base/resources.h"
#include "passes/ir/tensor.h"
#include "passes/ops/shape_facts.h"

// What the evaluators of single ops share; Evaluate() is the way in.
namespace graphfold {

// The distance in elements between neighbours on each axis.
Shape StridesOf(const Shape& shape);

// The same for a tensor that is broadcast to this rank, which repeats along its axes of size 1.
Shape BroadcastStrides(const Shape& shape, size_t rank);

// Goes through the positions of `shape` in row-major order, and keeps the offset
// of each in some other layout. After the last it begins again.
class Cursor {
 public:
  Cursor(Shape shape, Shape strides, int64_t start = 0)
      : shape_(std::move(shape)),
        strides_(std::move(strides)),
        index_(shape_.size(), 0),
        offset_(start) {}
  // Over a tensor of shape `from` that is broadcast to `to`, as it must be able to.
  static Cursor Broadcasting(const Shape& from, const Shape& to);

  // The offset of the current position; moves on to the next.
  int64_t Next() {
    const int64_t current = offset_;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      offset_ += strides_[axis];
      if (++index_[axis] < shape_[axis]) break;
      offset_ -= strides_[axis] * std::exchange(index_[axis], 0);
    }
    return current;
  }

 private:
  Shape shape_;
  Shape strides_;
  Shape index_;
  int64_t offset_;
};

using Tensors = std::vector<Tensor>;
// Nothing where TensorFlow fails, or leaves the result undefined.
using Real = std::optional<double>;
using Whole = std::optional<int64_t>;

// An element as a CPU kernel reads it, for which a denormal is zero.
inline double OperandAt(const Tensor& tensor, int64_t index) {
  return FlushDenormal(tensor.dtype(), tensor.DoubleAt(index));
}

inline const char* Element(const Tensor& tensor, int64_t index) {
  return tensor.bytes().data() + index * SizeOf(tensor.dtype());
}

// One op on its inputs. Floats are computed in double, and rounded once to their type.
struct Evaluation {
  // Nothing unless the op's shape rule, if it has one, gives the shapes of the outputs.
  static std::optional<Evaluation> Of(const Node& node, absl::Span<const Tensor> inputs,
                                      size_t most_bytes, const Resources& resources);

  const Node& node() const { return operands.node; }

  // A tensor whose bytes `fill(out, count)` writes, in order and `count` elements
  // at a time. Empty if that returns false, or past a limit.
  template <typename Fill>
  Tensors Make(DType dtype, const Shape& shape, Fill fill) const {
    const std::optional<int64_t> count = ElementCount(shape);
    if (!count || *count * SizeOf(dtype) > most_bytes) return {};
    absl::StatusOr<Buffer> buffer = resources.budget.Allocate(*count * SizeOf(dtype));
    if (!buffer.ok()) return {};
    for (int64_t done = 0; done < *count; done += kElementsPerStep) {
      if (!resources.cancellation.Check().ok() ||
          !fill(buffer->data() + done * SizeOf(dtype), std::min(kElementsPerStep, *count - done))) {
        return {};
      }
    }
    absl::StatusOr<Tensor> tensor = Tensor::View(dtype, shape, std::move(*buffer).Freeze());
    return tensor.ok() ? Tensors{*std::move(tensor)} : Tensors();
  }

  // The same in the type of the output.
  template <typename Fill>
  Tensors Make(const Shape& shape, Fill fill) const {
    return Make(node().output_type(), shape, fill);
  }

  // A tensor of the numbers that `next()` gives, as optional doubles or integers,
  // rounded or wrapped to the type of the output.
  template <typename Next>
  Tensors Compute(const Shape& shape, Next next) const {
    using Number = typename std::invoke_result_t<Next>::value_type;
    const DType dtype = node().output_type();
    if (!(std::is_same_v<Number, double> ? IsFloating(dtype) : HoldsInts(dtype))) return {};
    std::vector<Number> numbers;
    return Make(shape, [&](char* out, int64_t count) {
      numbers.resize(count);
      for (Number& number : numbers) {
        const std::optional<Number> value = next();
        if (!value) return false;
        number = *value;
        if constexpr (std::is_same_v<Number, double>) number = FlushDenormal(dtype, number);
      }
      Encode(dtype, numbers, out);
      return true;
    });
  }

  // A tensor of the elements at the addresses that `next()` gives.
  template <typename Next>
  Tensors Collect(const Shape& shape, Next next) const {
    const size_t width = SizeOf(node().output_type());
    return Make(shape, [&](char* out, int64_t count) {
      for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * width, next(), width);
      return true;
    });
  }

  // Whether int64 holds every value of the type.
  static bool HoldsInts(DType dtype) {
    return dtype == DType::kBool || (IsInteger(dtype) && dtype != DType::kUint64);
  }
  static void Encode(DType dtype, const std::vector<double>& numbers, char* out);
  static void Encode(DType dtype, const Ints& numbers, char* out);

  static constexpr int64_t kElementsPerStep = 4096;

  Operands operands;
  absl::Span<const Tensor> inputs;
  // Of each output, by the op's shape rule. They mean nothing if it is sized by values.
  std::vector<Shape> shapes;
  size_t most_bytes;
  const Resources& resources;
};

}  // namespace graphfold
