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

// Paints a disc of one colour over what is there.
void PaintDisc(const Picture& picture, int64_t radius, std::mt19937& random) {
  // The channels of a photo mostly move together.
  constexpr float kColourfulness = 0.4F;
  const float grey = Draw(random);
  std::vector<float> colour(picture.channels);
  for (float& channel : colour) channel = grey + kColourfulness * Draw(random);
  const int64_t middle = static_cast<int64_t>(random()) % picture.height;
  const int64_t centre = static_cast<int64_t>(random()) % picture.width;
  const int64_t bottom = std::min(middle + radius, picture.height);
  const int64_t right = std::min(centre + radius, picture.width);
  for (int64_t y = std::max<int64_t>(middle - radius, 0); y < bottom; ++y) {
    for (int64_t x = std::max<int64_t>(centre - radius, 0); x < right; ++x) {
      if ((y - middle) * (y - middle) + (x - centre) * (x - centre) >= radius * radius) continue;
      std::ranges::copy(colour, picture.values + (y * picture.width + x) * picture.channels);
    }
  }
}

// Each size of disc covers the same share, which gives a photo's edges and its spectrum of 1/f.
void Paint(const Picture& picture, std::mt19937& random) {
  constexpr int64_t kLeastRadius = 4;
  constexpr int64_t kSparseness = 48;
  for (int64_t radius = std::max(picture.height, picture.width); radius >= kLeastRadius;
       radius /= 2) {
    const int64_t count = 1 + picture.height * picture.width / (kSparseness * radius * radius);
    for (int64_t i = 0; i < count; ++i) PaintDisc(picture, radius, random);
  }
}

// The deviation is about a quarter of the range, as in photos. Other data is just noise.
void Fill(const Shape& shape, Interval range, std::mt19937& random, float* out) {
  const int64_t count = *ElementCount(shape);
  std::generate_n(out, count, [&] { return Draw(random); });
  if (shape.size() == 4) {
    const bool channels_first = shape[1] < shape[3] && shape[1] <= 4;
    Picture picture = channels_first ? Picture{shape[2], shape[3], 1, out}
                                     : Picture{shape[1], shape[2], shape[3], out};
    const int64_t size = picture.height * picture.width * picture.channels;
    for (; picture.values < out + count; picture.values += size) Paint(picture, random);
  }
  constexpr float kContrast = 0.4F;
  constexpr float kGrain = 0.05F;
  std::transform(out, out + count, out, [&](float value) {
    const float brightness = 0.5F + kContrast * value + kGrain * Draw(random);
    return std::lerp(range.low, range.high, std::clamp(brightness, 0.0F, 1.0F));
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
