#include "passes/ir/tensor.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_join.h"
#include "passes/base/errors.h"
#include "passes/kernels/float_formats.h"

namespace graphfold {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor_content is little-endian");

template <typename Convert>
SharedBytes Encode(absl::Span<const double> values, Convert convert) {
  std::string bytes(values.size() * sizeof(convert(0.0)), '\0');
  for (size_t i = 0; i < values.size(); ++i) {
    const auto element = convert(values[i]);
    std::memcpy(&bytes[i * sizeof(element)], &element, sizeof(element));
  }
  return SharedBytes(std::move(bytes));
}

SharedBytes EncodeFloating(DType dtype, absl::Span<const double> values) {
  switch (dtype) {
    case DType::kHalf:
      return Encode(values, RoundToHalf);
    case DType::kBfloat16:
      return Encode(values, RoundToBfloat16);
    case DType::kFloat:
      return Encode(values, [](double value) { return static_cast<float>(value); });
    default:
      return Encode(values, [](double value) { return value; });
  }
}

}  // namespace

std::optional<int64_t> ElementCount(absl::Span<const int64_t> shape) {
  constexpr int64_t kMostElements = int64_t{1} << 56;
  int64_t product = 1;  // Of the sizes other than 0, so that no partial product overflows.
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product) ||
        product > kMostElements) {
      return std::nullopt;
    }
    empty |= size == 0;
  }
  return empty ? 0 : product;
}

std::string ShapeText(absl::Span<const int64_t> shape) {
  const auto spell = [](std::string* out, int64_t size) {
    absl::StrAppend(out, size < 0 ? "?" : absl::StrCat(size));
  };
  return absl::StrCat("[", absl::StrJoin(shape, ",", spell), "]");
}

absl::StatusOr<Tensor> Tensor::View(DType dtype, Shape shape, SharedBytes bytes) {
  const std::optional<int64_t> count = ElementCount(shape);
  if (SizeOf(dtype) == 0) return InvalidArgument("a ", NameOf(dtype), " tensor is no plain array");
  if (!count) return InvalidArgument("a tensor cannot have the shape ", ShapeText(shape));
  if (*count * SizeOf(dtype) != bytes.size()) {
    return InvalidArgument("a ", NameOf(dtype), " tensor of shape ", ShapeText(shape), " needs ",
                           *count * SizeOf(dtype), " bytes, but has ", bytes.size());
  }
  return Tensor(dtype, std::move(shape), std::move(bytes));
}

Tensor Tensor::OfDoubles(DType dtype, Shape shape, absl::Span<const double> values) {
  return {dtype, std::move(shape), EncodeFloating(dtype, values)};
}

Tensor Tensor::OfInts(DType dtype, Shape shape, absl::Span<const int64_t> values) {
  const size_t width = SizeOf(dtype);
  std::string bytes(values.size() * width, '\0');
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t value = dtype == DType::kBool ? int64_t{values[i] != 0} : values[i];
    std::memcpy(&bytes[i * width], &value, width);
  }
  return {dtype, std::move(shape), SharedBytes(std::move(bytes))};
}

double Tensor::DoubleAt(int64_t index) const {
  switch (dtype_) {
    case DType::kHalf:
      return WidenHalf(Get<uint16_t>(index));
    case DType::kBfloat16:
      return WidenBfloat16(Get<uint16_t>(index));
    case DType::kFloat:
      return Get<float>(index);
    default:
      return Get<double>(index);
  }
}

int64_t Tensor::IntAt(int64_t index) const {
  switch (dtype_) {
    case DType::kBool:
      return Get<uint8_t>(index) != 0 ? 1 : 0;
    case DType::kInt8:
      return Get<int8_t>(index);
    case DType::kUint8:
      return Get<uint8_t>(index);
    case DType::kInt16:
      return Get<int16_t>(index);
    case DType::kUint16:
      return Get<uint16_t>(index);
    case DType::kInt32:
      return Get<int32_t>(index);
    case DType::kUint32:
      return Get<uint32_t>(index);
    default:
      return Get<int64_t>(index);
  }
}

std::optional<std::vector<double>> Tensor::Doubles() const {
  if (!IsFloating(dtype_)) return std::nullopt;
  std::vector<double> values(size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = DoubleAt(static_cast<int64_t>(i));
  return values;
}

std::optional<std::vector<int64_t>> Tensor::Ints() const {
  if (!IsInteger(dtype_) && dtype_ != DType::kBool) return std::nullopt;
  std::vector<int64_t> values(size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = IntAt(static_cast<int64_t>(i));
  return values;
}

}  // namespace graphfold
