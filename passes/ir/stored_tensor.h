#pragma once

#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/base/memory_budget.h"
#include "passes/base/rope.h"
#include "passes/ir/tensor.h"
#include "passes/kernels/float_formats.h"

namespace graphfold {

// `dtype` must be floating.
FloatFormat FormatOf(DType dtype);

// Whether each of `values` is finite in `dtype`, which must be floating.
bool FitIn(DType dtype, absl::Span<const double> values);

// `value` as a CPU kernel reads or writes it in the floating `dtype`: zero, if it is denormal.
// Half is computed in float, where all of its values are normal.
inline double FlushDenormal(DType dtype, double value) {
  const double smallest = dtype == DType::kDouble ? std::numeric_limits<double>::min()
                                                  : std::numeric_limits<float>::min();
  return std::fabs(value) < smallest ? std::copysign(0.0, value) : value;
}

// One factor for each channel of a tensor seen as [outer, channels, inner].
struct ChannelFactors {
  std::vector<double> factors;
  int64_t inner = 1;
  // The number of the pass that scales. What one pass leaves is rounded before the next one
  // scales it, as it would be if the model were written in between.
  int pass = 0;

  bool operator==(const ChannelFactors&) const = default;
};

// Where the values of a constant came from. This is how a batch norm is still known for one,
// and told from its copies, once its constants are folded.
struct Lineage {
  // The bytes in the model that the values were chiefly computed from.
  const void* source = nullptr;
  // Whether they are a square root of those, or a product with one.
  bool has_root = false;
};

// The attribute of a Const that keeps Lineage::has_root in a file. TensorFlow ignores it.
inline constexpr absl::string_view kRootMark = "_from_square_root";

// A tensor as a node holds it, which need not be an array in memory: it may be a
// short list that stands for a huge tensor, strings, or weights that are scaled
// only as they are written. Immutable; copies share storage.
class StoredTensor {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): every Tensor can be stored.
  StoredTensor(const Tensor& tensor);

  // Shares `proto`, a serialized TensorProto. InvalidArgument if it does not
  // parse, or its bytes do not fit its shape. A list of values is cut to the shape.
  static absl::StatusOr<StoredTensor> FromWire(const SharedBytes& proto);
  // ResourceExhausted past protobuf's 2 GiB.
  static absl::StatusOr<StoredTensor> OfStrings(const Shape& shape,
                                                absl::Span<const absl::string_view> values);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  // What the values take up in a file.
  size_t stored_bytes() const { return content_ ? content_->size() : wire_.size(); }
  // What they would take up as an array; 0 for a type without a size.
  size_t dense_bytes() const { return ElementCount(shape_).value_or(0) * SizeOf(dtype_); }

  // Whether it has bytes for each element, and is no list of values.
  bool is_array() const { return content_.has_value(); }
  // Whether Load() is free.
  bool is_loaded() const { return content_ && !scaling_; }
  // The values as an array. Fails for a type without a size, and past the budget.
  absl::StatusOr<Tensor> Load(const MemoryBudget& budget) const;
  // The values that a tensor of strings lists; none for another type.
  std::vector<std::string> Strings() const;

  // This tensor times `scaling`, which must fit its shape; the type must be
  // floating. Nothing is computed yet, and scalings along one axis round once.
  absl::StatusOr<StoredTensor> Scaled(ChannelFactors scaling, const MemoryBudget& budget) const;
  // For a result of Scaled(): the array, and the factors that it is yet to be multiplied by.
  std::pair<Tensor, const ChannelFactors&> Unscaled() const;

  Lineage lineage() const;
  StoredTensor WithLineage(Lineage lineage) const;

  // The serialized TensorProto: the original bytes, if it was read from any.
  size_t WireSize() const;
  void AppendWire(Rope& out) const;
  // The bytes of the elements alone. is_array() must hold.
  void AppendContent(Rope& out) const;

 private:
  StoredTensor() = default;
  // The serialized TensorProto, up to the bytes of its content.
  void WriteHeader(char* out) const;
  std::shared_ptr<const LazyBytes> ScaledContent() const;

  DType dtype_ = DType::kInvalid;
  Lineage lineage_;
  Shape shape_;
  std::optional<SharedBytes> content_;
  std::shared_ptr<const ChannelFactors> scaling_;
  SharedBytes wire_;
};

}  // namespace graphfold
