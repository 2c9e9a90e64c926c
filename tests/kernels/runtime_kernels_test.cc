#include <cmath>
#include <random>
#include <thread>
#include <vector>

#include "passes/kernels/products.h"
#include "passes/kernels/steps.h"
#include "tests/kernels/each_target.h"

namespace graphfold {
namespace {

using Floats = std::vector<float>;

// Better targets have lower bits.
bool HasFusedMultiplyAdd(int64_t target) { return target <= HWY_AVX2; }

Floats RandomFloats(int64_t count) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal;
  Floats values(count);
  for (float& value : values) value = normal(random);
  return values;
}

float AddProduct(float sum, float a, float b, int64_t target) {
  return HasFusedMultiplyAdd(target) ? std::fma(a, b, sum) : a * b + sum;
}

MatrixView ViewOf(const Floats& values, int64_t row_stride, int64_t column_stride) {
  return {reinterpret_cast<const char*>(values.data()), row_stride, column_stride};
}

void RunOnThreads(size_t count, const std::function<void(size_t)>& task) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t i = 0; i < count; ++i) threads.emplace_back(task, i);
}

// The sizes end inside a vector, a tile and a block.
TEST_P(Kernels, SumProductsOfMatricesInOrderOnAnyThreads) {
  for (const ProductSizes sizes :
       {ProductSizes{1, 1, 1}, {3, 0, 5}, {6, 9, 64}, {13, 515, 83}, {411, 41, 259}}) {
    const Floats left = RandomFloats(sizes.rows * sizes.terms);
    const Floats right = RandomFloats(sizes.terms * sizes.columns);
    for (const bool is_transposed : {false, true}) {
      const MatrixView weights =
          is_transposed ? ViewOf(right, 1, sizes.terms) : ViewOf(right, sizes.columns, 1);
      Floats expected(sizes.rows * sizes.columns);
      for (int64_t at = 0; at < std::ssize(expected); ++at) {
        for (int64_t term = 0; term < sizes.terms; ++term) {
          const float weight =
              right[term * weights.row_stride + at % sizes.columns * weights.column_stride];
          expected[at] = AddProduct(expected[at], left[at / sizes.columns * sizes.terms + term],
                                    weight, GetParam());
        }
      }
      Floats out(expected.size(), NAN);
      MultiplyMatrices(sizes, ViewOf(left, sizes.terms, 1), weights, out.data(),
                       {.parallel_for = is_transposed ? RunInOrder : RunOnThreads});
      EXPECT_TRUE(out == expected) << sizes.rows << " rows, transposed: " << is_transposed;
    }
  }
}

TEST_P(Kernels, SumProductsOfRowsInOrder) {
  const Floats a = RandomFloats(74);
  const Floats b = RandomFloats(75);
  Floats out(37);
  SumRowProducts({{a.data(), b.data()}, {&a[37], &b[37]}}, 37, out.data());
  for (int i = 0; i < 37; ++i)
    EXPECT_EQ(out[i], AddProduct(a[i] * b[i], a[37 + i], b[37 + i], GetParam())) << i;
}

TEST_P(Kernels, WidenAnIntervalToAValueInAnyLane) {
  for (int at = 0; at < 37; ++at) {
    Floats values(37, 1);
    values[at] = -3;
    const Interval found = Widened({0, 2}, values.data(), 37);
    EXPECT_EQ(found.low, -3);
    EXPECT_EQ(found.high, 2);
    values[at] = NAN;
    EXPECT_TRUE(std::isinf(Widened({}, values.data(), 37).high));
  }
}

TEST_P(Kernels, SnapToEvenStepsAndSaturate) {
  const Grid grid = {.origin = 1, .step = 0.5, .steps = {-2, 3}};
  const Floats values = {-9, 0.2F, 0.75F, 1.25F, 1.3F, 1.75F, 2.25F, 2.4F, 9};
  Floats out(values.size());
  SnapToGrid(grid, values.data(), std::ssize(values), out.data());
  EXPECT_EQ(out, (Floats{0, 0, 1, 1, 1.5, 2, 2, 2.5, 2.5}));
}

}  // namespace
}  // namespace graphfold
