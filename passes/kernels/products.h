#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "passes/base/resources.h"

// Sums of products of floats. Each sum takes its terms in order, by fused multiply-add, and lanes
// only ever hold different sums. So neither the width of a vector nor the threads change a bit.
namespace graphfold {

// Floats that need no alignment. The strides count elements.
struct MatrixView {
  // Copies `count` elements of a row, from the column `first` on.
  void operator()(int64_t row, int64_t first, int64_t count, float* out) const;

  const char* At(int64_t row, int64_t column) const {
    return data + (row * row_stride + column * column_stride) * sizeof(float);
  }

  const char* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

// Gives the rows of a matrix as MatrixView does. A convolution gathers its patches by this, so
// that they never lie in memory all at once.
using RowReader = absl::FunctionRef<void(int64_t row, int64_t first, int64_t count, float* out)>;

struct ProductSizes {
  int64_t rows = 0;
  int64_t terms = 0;
  int64_t columns = 0;
  // Between the rows of the result.
  int64_t out_stride = columns;
};

// Writes `left` times `right`. It stops early if the request is cancelled.
void MultiplyMatrices(const ProductSizes& sizes, RowReader left, const MatrixView& right,
                      float* out, const Resources& resources);

struct RowPair {
  const float* a;
  const float* b;
};

// out[i] is the sum of a[i] * b[i] over the pairs.
void SumRowProducts(absl::Span<const RowPair> pairs, int64_t count, float* out);

}  // namespace graphfold
