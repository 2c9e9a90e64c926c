// The fold kernel beside memcpy and a scalar loop, on buffers within and beyond the cache.
// Each benchmark reports the bytes of weights that it gets through per second.

#include <bit>
#include <cstring>
#include <random>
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

// `bytes` of weights, whose results take turns in one buffer of `chunk` bytes.
struct Size {
  const char* name;
  size_t bytes;
  size_t chunk;
};

constexpr size_t kInCache = size_t{256} << 10;
constexpr size_t kBeyondCache = size_t{512} << 20;
constexpr size_t kNoisePeriod = kInCache;

constexpr Size kSizes[] = {
    {"256KiB", kInCache, kInCache},
    {"512MiB", kBeyondCache, kBeyondCache},
    {"512MiB_in_chunks", kBeyondCache, kInCache},  // As a model is written to a file.
};

// Shared by all benchmarks, and touched before any is timed.
char* Weights() {
  static std::string bytes(kBeyondCache + 64, '\x3C');
  return bytes.data();
}

// Noise as large as trained weights, since the 16-bit kernels are slower on values near a tie.
void FillWithNoise(FloatFormat format, char* weights, size_t bytes) {
  std::mt19937 random(1);
  std::normal_distribution<double> noise(0, 0.02);
  const size_t width = SizeOf(format);
  for (size_t offset = 0; offset < kNoisePeriod; offset += width) {
    const double value = noise(random);
    const uint64_t bits[] = {RoundToHalf(value), RoundToBfloat16(value),
                             std::bit_cast<uint32_t>(static_cast<float>(value)),
                             std::bit_cast<uint64_t>(value)};
    std::memcpy(weights + offset, &bits[static_cast<int>(format)], width);
  }
  for (size_t offset = kNoisePeriod; offset < bytes; offset += kNoisePeriod) {
    std::memcpy(weights + offset, weights, kNoisePeriod);
  }
}

std::vector<double> RandomFactors(size_t count) {
  std::mt19937 random(2);
  std::vector<double> factors(count);
  for (double& factor : factors) factor = std::uniform_real_distribution(0.5, 1.5)(random);
  return factors;
}

char* Result() {
  static std::string bytes(kBeyondCache, '\x01');
  return bytes.data();
}

// `work` takes the weights, a chunk's offset in them, and the place for its result.
template <typename Work>
void Register(const Size& size, const std::string& name, FloatFormat format, size_t misalignment,
              const Work& work) {
  const std::string full_name = absl::StrCat(size.name, "/", name);
  benchmark::RegisterBenchmark(full_name.c_str(), [=](benchmark::State& state) {
    char* weights = Weights() + misalignment;
    FillWithNoise(format, weights, size.bytes);
    char* result = Result();
    while (state.KeepRunning()) {
      for (size_t offset = 0; offset < size.bytes; offset += size.chunk) {
        work(weights, offset, result);
        benchmark::ClobberMemory();
      }
    }
    state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(size.bytes));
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
  const size_t width = SizeOf(type.format);
  const size_t count = size.chunk / width;
  for (const Layout& layout : kLayouts) {
    const std::vector<double> factors = RandomFactors(layout.channels);
    const std::string name = absl::StrCat(type.name, "/", layout.name);
    const ChannelScaler scaler(type.format, factors, layout.inner);
    Register(size, "kernel/" + name, type.format, layout.misalignment,
             [=](const char* in, size_t offset, char* out) {
               scaler.Scale(in, offset / width, count, out);
             });
    // A scalar loop hardly cares for the layout.
    if (&layout != kLayouts) continue;
    Register(size, "scalar/" + name, type.format, 0, [=](const char* in, size_t offset, char* out) {
      type.scalar_loop(in + offset, factors, layout.inner, count, out);
    });
  }
  Register(size, absl::StrCat("largest_magnitude/", type.name), type.format, 3,
           [=](const char* in, size_t offset, char*) {
             benchmark::DoNotOptimize(LargestFiniteMagnitude(type.format, in + offset, count));
           });
}

}  // namespace
}  // namespace graphfold

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::AddCustomContext("simd_target", graphfold::SimdTarget());
  for (const graphfold::Size& size : graphfold::kSizes) {
    graphfold::Register(size, "memcpy", graphfold::FloatFormat::kFloat, 0,
                        [=](const char* in, size_t offset, char* out) {
                          std::memcpy(out, in + offset, size.chunk);
                        });
    for (const graphfold::Type& type : graphfold::kTypes) graphfold::RegisterType(size, type);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
