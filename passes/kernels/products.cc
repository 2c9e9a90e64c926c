#include "passes/kernels/products.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "passes/kernels/products.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graphfold::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// A tile of sums fills three quarters of the registers.
constexpr int64_t kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int64_t kTileColumns = kTileVectors * kLanes;
// The left rows of a tile stay in the first cache, and the block of the right matrix in the second.
constexpr int64_t kBlockTerms = 256;
constexpr int64_t kRowsAhead = 4;

// Adds `terms` products to each sum of a tile, or starts the sums with them.
template <int kVectors>
HWY_NOINLINE void AddToTile(const float* left, const float* right, int64_t terms, bool is_first,
                            float* out, int64_t out_stride) {
  const Floats d;
  hn::Vec<Floats> sums[kTileRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kTileRows * kVectors; ++i) {
    const float* sum = out + i / kVectors * out_stride + i % kVectors * kLanes;
    sums[i / kVectors][i % kVectors] = is_first ? hn::Zero(d) : hn::LoadU(d, sum);
  }
  for (int64_t term = 0; term < terms; ++term) {
    hn::Vec<Floats> weights[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v)
      weights[v] = hn::Load(d, right + term * kTileColumns + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kTileRows; ++row) {
      const auto value = hn::Set(d, left[row * kBlockTerms + term]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[row][v] = hn::MulAdd(value, weights[v], sums[row][v]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kTileRows * kVectors; ++i) {
    float* sum = out + i / kVectors * out_stride + i % kVectors * kLanes;
    hn::StoreU(sums[i / kVectors][i % kVectors], d, sum);
  }
}

// The same for a tile that the edge of the result may cut.
void AddToPartOfTile(const float* left, const float* right, const ProductSizes& part, bool is_first,
                     float* out) {
  constexpr decltype(&AddToTile<1>) kByVectors[] = {
      AddToTile<1>, AddToTile<2>, AddToTile<std::min(3, kTileVectors)>, AddToTile<kTileVectors>};
  const auto add = kByVectors[(part.columns - 1) / kLanes];
  if (part.rows == kTileRows && part.columns % kLanes == 0) {
    add(left, right, part.terms, is_first, out, part.out_stride);
    return;
  }
  float whole[kTileRows * kTileColumns] = {};
  for (int64_t row = 0; row < part.rows && !is_first; ++row)
    std::copy_n(out + row * part.out_stride, part.columns, whole + row * kTileColumns);
  add(left, right, part.terms, is_first, whole, kTileColumns);
  for (int64_t row = 0; row < part.rows; ++row)
    std::copy_n(whole + row * kTileColumns, part.columns, out + row * part.out_stride);
}

// Lays one row of the right matrix into the panels, each of which holds the columns of a tile.
void Pack(const MatrixView& right, int64_t row, int64_t columns, int64_t panel_size, float* out) {
  for (int64_t column = 0; column < columns; column += kTileColumns, out += panel_size) {
    if (right.column_stride == 1 && columns - column >= kTileColumns) {
      hwy::CopyBytes<kTileColumns * sizeof(float)>(right.At(row, column), out);
    } else {
      right(row, column, std::min(kTileColumns, columns - column), out);
    }
  }
}

// Rows lie too far apart for the CPU to foresee them. GCC drops a call that only prefetches.
HWY_INLINE void Prefetch(const MatrixView& right, int64_t row, int64_t columns) {
  constexpr int64_t kFloatsInLine = 16;
  for (int64_t column = 0; column < columns && right.column_stride == 1; column += kFloatsInLine)
    __builtin_prefetch(right.At(row, column));
}

}  // namespace

// Computes the block of the result that starts at this row and column, and at `out`.
void MultiplyBlock(const ProductSizes& block, int64_t first_row, int64_t first_column,
                   RowReader left, const MatrixView& right, float* out,
                   const Cancellation& cancellation) {
  const int64_t panel_size = std::min(block.terms, kBlockTerms) * kTileColumns;
  const int64_t panel_count = hwy::DivCeil(block.columns, kTileColumns);
  std::vector<float> storage((panel_count * panel_size) + kLanes);
  void* start = storage.data();
  size_t room = storage.size() * sizeof(float);
  auto* panels = static_cast<float*>(std::align(kLanes * sizeof(float), 1, start, room));
  const MatrixView weights = {right.At(0, first_column), right.row_stride, right.column_stride};
  float strip[kTileRows * kBlockTerms] = {};
  for (int64_t done = 0; done < block.terms && cancellation.Check().ok(); done += kBlockTerms) {
    const int64_t terms = std::min(kBlockTerms, block.terms - done);
    for (int64_t term = 0; term < terms; ++term) {
      Prefetch(weights, std::min(done + term + kRowsAhead, block.terms - 1), block.columns);
      Pack(weights, done + term, block.columns, panel_size, panels + term * kTileColumns);
    }
    for (int64_t row = 0; row < block.rows; row += kTileRows) {
      const int64_t rows = std::min(kTileRows, block.rows - row);
      for (int64_t i = 0; i < rows; ++i)
        left(first_row + row + i, done, terms, strip + i * kBlockTerms);
      for (int64_t column = 0; column < block.columns; column += kTileColumns) {
        const int64_t columns = std::min(kTileColumns, block.columns - column);
        AddToPartOfTile(strip, panels + column / kTileColumns * panel_size,
                        {rows, terms, columns, block.out_stride}, done == 0,
                        out + row * block.out_stride + column);
      }
    }
  }
}

template <class D>
int64_t SumRowProductsFrom(D d, int64_t at, absl::Span<const RowPair> pairs, int64_t count,
                           float* out) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; at + lanes <= count; at += lanes) {
    auto sum = hn::Zero(d);
    for (const RowPair& pair : pairs)
      sum = hn::MulAdd(hn::LoadU(d, pair.a + at), hn::LoadU(d, pair.b + at), sum);
    hn::StoreU(sum, d, out + at);
  }
  return at;
}

void SumRows(absl::Span<const RowPair> pairs, int64_t count, float* out) {
  const int64_t done = SumRowProductsFrom(Floats(), 0, pairs, count, out);
  SumRowProductsFrom(hn::CappedTag<float, 1>(), done, pairs, count, out);
}

}  // namespace graphfold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphfold {

HWY_EXPORT(MultiplyBlock);
HWY_EXPORT(SumRows);

void MatrixView::operator()(int64_t row, int64_t first, int64_t count, float* out) const {
  const char* start = At(row, first);
  if (column_stride == 1) {
    std::memcpy(out, start, count * sizeof(float));
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(out + i, start + i * column_stride * sizeof(float), sizeof(float));
}

void MultiplyMatrices(const ProductSizes& sizes, RowReader left, const MatrixView& right,
                      float* out, const Resources& resources) {
  constexpr int64_t kBlockRows = 408;
  constexpr int64_t kBlockColumns = 256;
  for (int64_t row = 0; row < sizes.rows && sizes.terms == 0; ++row)
    std::fill_n(out + row * sizes.out_stride, sizes.columns, 0.0F);
  const int64_t across = hwy::DivCeil(sizes.columns, kBlockColumns);
  const auto multiply_block = [&](size_t index) {
    const int64_t row = static_cast<int64_t>(index) / across * kBlockRows;
    const int64_t column = static_cast<int64_t>(index) % across * kBlockColumns;
    const ProductSizes block = {std::min(kBlockRows, sizes.rows - row), sizes.terms,
                                std::min(kBlockColumns, sizes.columns - column), sizes.out_stride};
    const auto kernel = HWY_DYNAMIC_DISPATCH(MultiplyBlock);
    kernel(block, row, column, left, right, out + row * sizes.out_stride + column,
           resources.cancellation);
  };
  // Waking a thread costs more than a small product.
  const bool is_small = sizes.rows * sizes.columns < (int64_t{1} << 22) / (sizes.terms + 1);
  const size_t blocks = hwy::DivCeil(sizes.rows, kBlockRows) * across;
  if (is_small) {
    RunInOrder(blocks, multiply_block);
  } else {
    resources.parallel_for(blocks, multiply_block);
  }
}

void SumRowProducts(absl::Span<const RowPair> pairs, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(SumRows)(pairs, count, out);
}

}  // namespace graphfold
#endif
