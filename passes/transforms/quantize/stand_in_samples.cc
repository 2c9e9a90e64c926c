#include "passes/transforms/quantize/stand_in_samples.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ops/floats.h"
#include "passes/runtime/model_inputs.h"

namespace graphfold {
namespace {

// For a size other than the batch that the model leaves open.
constexpr int64_t kSide = 128;

// From -1 to 1. The library's distributions differ between its versions.
float Draw(std::mt19937& random) { return static_cast<float>(random() >> 8U) / (1U << 23U) - 1; }

struct Picture {
  int64_t height;
  int64_t width;
  int64_t channels;
  float* values;
};

// Adds random colours that are `cell` pixels apart, and blends between them.
void AddOctave(const Picture& picture, int64_t cell, std::mt19937& random) {
  // The channels of a photo mostly move together.
  constexpr float kColourfulness = 0.4F;
  const int64_t across = picture.width / cell + 2;
  std::vector<float> corners((picture.height / cell + 2) * across * picture.channels);
  for (auto corner = corners.begin(); corner != corners.end(); corner += picture.channels) {
    const float grey = Draw(random);
    std::generate_n(corner, picture.channels, [&] { return grey + kColourfulness * Draw(random); });
  }
  float* out = picture.values;
  for (int64_t y = 0; y < picture.height; ++y) {
    const float down = static_cast<float>(y % cell) / static_cast<float>(cell);
    for (int64_t x = 0; x < picture.width; ++x) {
      const float right = static_cast<float>(x % cell) / static_cast<float>(cell);
      const float* top = &corners[(y / cell * across + x / cell) * picture.channels];
      const float* bottom = top + across * picture.channels;
      for (int64_t c = 0; c < picture.channels; ++c) {
        *out++ += std::lerp(std::lerp(top[c], top[c + picture.channels], right),
                            std::lerp(bottom[c], bottom[c + picture.channels], right), down);
      }
    }
  }
}

// Octaves of equal strength make a spectrum of 1/f. Other data is nearly normal.
void Fill(const Shape& shape, Interval range, std::mt19937& random, float* out) {
  const int64_t count = *ElementCount(shape);
  std::fill_n(out, count, 0.0F);
  int terms = 0;
  if (shape.size() == 4) {
    const bool channels_first = shape[1] < shape[3] && shape[1] <= 4;
    Picture picture = channels_first ? Picture{shape[2], shape[3], 1, out}
                                     : Picture{shape[1], shape[2], shape[3], out};
    for (int64_t cell = 1; cell <= std::max(picture.height, picture.width); cell *= 2, ++terms) {
      const int64_t size = picture.height * picture.width * picture.channels;
      for (picture.values = out; picture.values < out + count; picture.values += size)
        AddOctave(picture, cell, random);
    }
  } else {
    for (; terms < 3; ++terms)
      std::for_each(out, out + count, [&](float& x) { x += Draw(random); });
  }
  // This gives a deviation of about a quarter of the range, which photos have.
  const float gain = 0.55F / std::sqrt(static_cast<float>(terms));
  std::transform(out, out + count, out, [&](float sum) {
    return std::lerp(range.low, range.high, std::clamp(0.5F + gain * sum, 0.0F, 1.0F));
  });
}

}  // namespace

absl::StatusOr<std::vector<Feeds>> StandInSamples(const Model& model, Interval range, int count,
                                                  const Resources& resources) {
  GF_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, InputsOf(model));
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): results must repeat.
  std::vector<Feeds> samples(count);
  for (const ModelInput& input : inputs) {
    if (input.value.dtype() != DType::kFloat || !input.shape) {
      return InvalidArgument("no values can be made up for the input ", Quoted(input.label),
                             ", which is no float of a known rank; give samples with --data");
    }
    Shape shape = *input.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] < 0) shape[axis] = axis == 0 ? 1 : kSide;
    }
    for (Feeds& sample : samples) {
      std::optional<Tensor> tensor =
          MakeFloats(shape, resources, [&](float* out) { Fill(shape, range, random, out); });
      GF_RETURN_IF_ERROR(resources.cancellation.Check());
      if (!tensor) return PastLimit("the input ", Quoted(input.label), " is too large to make up");
      sample.emplace(input.value, *std::move(tensor));
    }
  }
  return samples;
}

}  // namespace graphfold
