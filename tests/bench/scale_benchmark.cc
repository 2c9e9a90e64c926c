// The fold kernel beside memcpy and a scalar loop, on buffers within and beyond the cache.
// Each benchmark reports the bytes of weights that it gets through per second.

#include <cstring>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "passes/kernels/scale.h"

namespace graphfold {
namespace {

// Weights seen as [outer, channels, inner], `misalignment` bytes past an aligned address.
struct Layout {
  const char* name;
  size_t channels;
  size_t inner;
  size_t misalignment;
};

constexpr Layout kLayouts[] = {
    {"conv", 256, 1, 0},
    {"conv_unaligned", 256, 1, 3},
    {"3_channels", 3, 1, 3},
    {"5_channels", 5, 1, 3},
    {"transposed_conv", 64, 128, 3},
    {"transposed_conv_of_3", 64, 3, 3},
    {"transposed_matmul", 1000, 2048, 3},
};

struct Size {
  const char* name;
  size_t bytes;
};

constexpr Size kSizes[] = {{"256KiB", size_t{256} << 10}, {"512MiB", size_t{512} << 20}};

// Shared by all benchmarks, and touched before any is timed. These bytes are an ordinary
// number in every format at every offset.
char* Weights() {
  static std::string bytes(kSizes[1].bytes + 64, '\x3C');
  return bytes.data();
}

char* Result() {
  static std::string bytes(kSizes[1].bytes, '\x01');
  return bytes.data();
}

template <typename Work>
void Register(const std::string& name, size_t bytes, const Work& work) {
  benchmark::RegisterBenchmark(name.c_str(), [=](benchmark::State& state) {
    const char* weights = Weights();
    char* result = Result();
    while (state.KeepRunning()) {
      work(weights, result);
      benchmark::ClobberMemory();
    }
    state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(bytes));
  })->Unit(benchmark::kMicrosecond);
}

template <typename Element, auto kWiden, auto kRound>
void ScalarLoop(const char* in, const std::vector<double>& factors, size_t inner, size_t count,
                char* out) {
  size_t channel = 0;
  size_t left_in_run = inner;
  for (size_t i = 0; i < count; ++i) {
    Element element;
    std::memcpy(&element, in + i * sizeof(element), sizeof(element));
    element = kRound(kWiden(element) * factors[channel]);
    std::memcpy(out + i * sizeof(element), &element, sizeof(element));
    if (--left_in_run > 0) continue;
    left_in_run = inner;
    if (++channel == factors.size()) channel = 0;
  }
}

template <typename To, typename From>
To Convert(From value) {
  return static_cast<To>(value);
}

struct Type {
  const char* name;
  FloatFormat format;
  void (*scalar_loop)(const char*, const std::vector<double>&, size_t, size_t, char*);
};

constexpr Type kTypes[] = {
    {"float", FloatFormat::kFloat,
     ScalarLoop<float, Convert<double, float>, Convert<float, double>>},
    {"double", FloatFormat::kDouble,
     ScalarLoop<double, Convert<double, double>, Convert<double, double>>},
    {"half", FloatFormat::kHalf, ScalarLoop<uint16_t, WidenHalf, RoundToHalf>},
    {"bfloat16", FloatFormat::kBfloat16, ScalarLoop<uint16_t, WidenBfloat16, RoundToBfloat16>},
};

void RegisterType(const Size& size, const Type& type) {
  const size_t count = size.bytes / SizeOf(type.format);
  for (const Layout& layout : kLayouts) {
    const std::vector<double> factors(layout.channels, 1.1);
    const std::string name = absl::StrCat(type.name, "/", layout.name);
    const ChannelScaler scaler(type.format, factors, layout.inner);
    Register(absl::StrCat(size.name, "/kernel/", name), size.bytes, [=](const char* in, char* out) {
      scaler.Scale(in + layout.misalignment, 0, count, out);
    });
    // A scalar loop hardly cares for the layout.
    if (&layout != kLayouts) continue;
    Register(absl::StrCat(size.name, "/scalar/", name), size.bytes, [=](const char* in, char* out) {
      type.scalar_loop(in, factors, layout.inner, count, out);
    });
  }
  Register(absl::StrCat(size.name, "/largest_magnitude/", type.name), size.bytes,
           [=](const char* in, char*) {
             benchmark::DoNotOptimize(LargestFiniteMagnitude(type.format, in + 3, count));
           });
}

}  // namespace
}  // namespace graphfold

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::AddCustomContext("simd_target", graphfold::SimdTarget());
  for (const graphfold::Size& size : graphfold::kSizes) {
    graphfold::Register(absl::StrCat(size.name, "/memcpy"), size.bytes,
                        [=](const char* in, char* out) { std::memcpy(out, in, size.bytes); });
    for (const graphfold::Type& type : graphfold::kTypes) graphfold::RegisterType(size, type);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
