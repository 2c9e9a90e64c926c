#include "passes/runtime/seeded_feeds.h"

#include <algorithm>
#include <random>
#include <utility>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"

namespace graphfold {
namespace {

constexpr int64_t kOpenSize = 64;
constexpr int64_t kElementsPerStep = 16384;

struct Draw {
  int64_t batch;
  double lowest;
};
constexpr Draw kDraws[] = {{1, 0}, {2, -1}};

Tensor DrawRun(DType dtype, int64_t count, double lowest, std::mt19937& bits) {
  if (IsFloating(dtype)) {
    std::vector<double> values(count);
    for (double& value : values)
      value = lowest + (1 - lowest) * static_cast<double>(bits() >> 8) * 0x1p-24;
    return Tensor::OfDoubles(dtype, {count}, values);
  }
  // Bytes are pixels. Wider integers are often indices, of which 0 and 1 are safe.
  std::vector<int64_t> values(count);
  for (int64_t& value : values)
    value = static_cast<int64_t>(bits() >> (dtype == DType::kUint8 ? 24 : 31));
  return Tensor::OfInts(dtype, {count}, values);
}

absl::StatusOr<Tensor> DrawTensor(const ModelInput& input, const Draw& draw, std::mt19937& bits,
                                  const Resources& resources) {
  const DType dtype = input.value.dtype();
  if (!IsFloating(dtype) && !IsInteger(dtype) && dtype != DType::kBool)
    return InvalidArgument("no values can be made up for the ", NameOf(dtype), " input ",
                           Quoted(input.label));
  // A lone flag is most often `is_training`.
  if (dtype == DType::kBool && input.shape.value_or(Shape()).empty())
    return Tensor::OfInts(dtype, {}, {0});
  if (!input.shape) {
    return InvalidArgument("the input ", Quoted(input.label),
                           " declares no shape, so give its shape, its value or samples");
  }
  Shape shape = *input.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = axis == 0 ? draw.batch : kOpenSize;
  }
  const std::optional<int64_t> size = ElementCount(shape);
  if (!size) return PastLimit("the input ", Quoted(input.label), " is too large");
  GF_ASSIGN_OR_RETURN(Buffer buffer, resources.budget.Allocate(*size * SizeOf(dtype)));
  for (int64_t at = 0; at < *size; at += kElementsPerStep) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    const Tensor run = DrawRun(dtype, std::min(kElementsPerStep, *size - at), draw.lowest, bits);
    std::ranges::copy(run.bytes().view(), buffer.data() + at * SizeOf(dtype));
  }
  return Tensor::View(dtype, shape, std::move(buffer).Freeze());
}

}  // namespace

absl::StatusOr<std::vector<Feeds>> SeededFeeds(absl::Span<const ModelInput> inputs,
                                               const Resources& resources) {
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): the values must repeat.
  std::mt19937 bits;
  std::vector<Feeds> samples;
  for (const Draw& draw : kDraws) {
    Feeds& feeds = samples.emplace_back();
    for (const ModelInput& input : inputs) {
      if (input.value.node->op() == Op::kPlaceholderWithDefault) continue;
      GF_ASSIGN_OR_RETURN(Tensor tensor, DrawTensor(input, draw, bits, resources));
      feeds.emplace(input.value, std::move(tensor));
    }
  }
  return samples;
}

}  // namespace graphfold
