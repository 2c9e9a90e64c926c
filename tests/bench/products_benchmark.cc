// The runtime's matrix kernel beside OpenBLAS, each on one thread.

#include <cblas.h>

#include <vector>

#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "passes/kernels/products.h"

namespace graphfold {
namespace {

// Layers of ResNet-50, from the first stage to the last, and one of a transformer.
constexpr ProductSizes kSizes[] = {
    {3136, 64, 256}, {784, 1152, 128}, {196, 1024, 256}, {49, 4608, 512}, {128, 384, 1536}};

using Kernel = void (*)(const ProductSizes&, const float* left, const float* right, float* out);

void Ours(const ProductSizes& sizes, const float* left, const float* right, float* out) {
  MultiplyMatrices(sizes, MatrixView{reinterpret_cast<const char*>(left), sizes.terms},
                   {reinterpret_cast<const char*>(right), sizes.columns}, out, Resources());
}

void OpenBlas(const ProductSizes& sizes, const float* left, const float* right, float* out) {
  const auto rows = static_cast<int>(sizes.rows);
  const auto terms = static_cast<int>(sizes.terms);
  const auto columns = static_cast<int>(sizes.columns);
  cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, columns, terms, 1, left, terms,
              right, columns, 0, out, columns);
}

void Measure(benchmark::State& state, Kernel kernel, const ProductSizes& sizes) {
  const std::vector<float> left(sizes.rows * sizes.terms, 0.3F);
  const std::vector<float> right(sizes.terms * sizes.columns, 0.7F);
  std::vector<float> out(sizes.rows * sizes.columns);
  while (state.KeepRunning()) kernel(sizes, left.data(), right.data(), out.data());
  state.SetItemsProcessed(state.iterations() * 2 * sizes.rows * sizes.terms * sizes.columns);
}

}  // namespace
}  // namespace graphfold

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  openblas_set_num_threads(1);
  for (const graphfold::ProductSizes& sizes : graphfold::kSizes) {
    const std::string name = absl::StrCat(sizes.rows, "x", sizes.terms, "x", sizes.columns);
    benchmark::RegisterBenchmark((name + "/graphfold").c_str(), graphfold::Measure, graphfold::Ours,
                                 sizes);
    benchmark::RegisterBenchmark((name + "/OpenBLAS").c_str(), graphfold::Measure,
                                 graphfold::OpenBlas, sizes);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
