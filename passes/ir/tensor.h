#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "passes/base/shared_bytes.h"
#include "passes/ir/dtype.h"

namespace graphfold {

// The size of each dimension.
using Shape = absl::InlinedVector<int64_t, 4>;

// Nothing if a size is negative, or the product is past any tensor's (2^56).
std::optional<int64_t> ElementCount(absl::Span<const int64_t> shape);

// "[1,224,224,3]", with "?" for a negative size.
std::string ShapeText(absl::Span<const int64_t> shape);

// An immutable dense array of a type that has a size. Copies share storage and
// keep it alive, so a Tensor may outlive its Graph. Any number of threads may
// read one at once.
//
// The bytes often lie inside a serialized GraphDef and so may be unaligned: read
// them with the accessors or a kernel, never through a cast pointer.
class Tensor {
 public:
  // Shares `bytes`. InvalidArgument unless they fill `shape` exactly.
  static absl::StatusOr<Tensor> View(DType dtype, Shape shape, SharedBytes bytes);

  // For small tensors, outside any budget. There must be one value per element.
  // `dtype` must be floating; each value is rounded once, to nearest even.
  static Tensor OfDoubles(DType dtype, Shape shape, absl::Span<const double> values);
  // `dtype` must be an integer type or bool; values wrap.
  static Tensor OfInts(DType dtype, Shape shape, absl::Span<const int64_t> values);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return static_cast<int64_t>(bytes_.size() / SizeOf(dtype_)); }
  const SharedBytes& bytes() const { return bytes_; }

  // T must be as large as an element, and `index` below size().
  template <typename T>
  T Get(int64_t index) const {
    T value;
    std::memcpy(&value, bytes_.data() + index * sizeof(T), sizeof(T));
    return value;
  }
  // The element of a floating tensor, exactly.
  double DoubleAt(int64_t index) const;
  // The element of an integer or bool tensor; a uint64 wraps.
  int64_t IntAt(int64_t index) const;

  // All elements; nothing unless the type is floating.
  std::optional<std::vector<double>> Doubles() const;
  // All elements; nothing unless the type is an integer or bool.
  std::optional<std::vector<int64_t>> Ints() const;

 private:
  Tensor(DType dtype, Shape shape, SharedBytes bytes)
      : dtype_(dtype), shape_(std::move(shape)), bytes_(std::move(bytes)) {}

  DType dtype_;
  Shape shape_;
  SharedBytes bytes_;
};

}  // namespace graphfold
