// The format is a magic string, a version, the length of a header, and the header, which is a
// Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (16, 3), }. The elements
// follow.

#include "passes/runtime/npy.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ops/evaluation.h"

namespace graphfold {
namespace {

constexpr absl::string_view kMagic = "\x93NUMPY";
// NumPy's own limit.
constexpr size_t kHighestRank = 64;

constexpr std::pair<absl::string_view, DType> kTypes[] = {
    {"f2", DType::kHalf},   {"f4", DType::kFloat},  {"f8", DType::kDouble}, {"i1", DType::kInt8},
    {"i2", DType::kInt16},  {"i4", DType::kInt32},  {"i8", DType::kInt64},  {"u1", DType::kUint8},
    {"u2", DType::kUint16}, {"u4", DType::kUint32}, {"u8", DType::kUint64}, {"b1", DType::kBool}};

struct Header {
  DType dtype;
  bool is_big_endian;
  bool is_fortran_order;
  Shape shape;
};

// The rest of `header`, from the value of `key` on.
absl::string_view ValueAt(absl::string_view header, absl::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == absl::string_view::npos) return {};
  return absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

std::optional<Shape> ParseShape(absl::string_view text) {
  if (!absl::ConsumePrefix(&text, "(") || !absl::StrContains(text, ')')) return std::nullopt;
  Shape shape;
  // Python 2 wrote an L after a number.
  for (const absl::string_view item :
       absl::StrSplit(text.substr(0, text.find(')')), absl::ByAnyChar(", L"), absl::SkipEmpty())) {
    shape.emplace_back();
    if (shape.size() > kHighestRank || !absl::SimpleAtoi(item, &shape.back())) return std::nullopt;
  }
  return ElementCount(shape) ? std::optional(shape) : std::nullopt;
}

absl::StatusOr<DType> ParseType(absl::string_view code) {
  const auto* type = std::ranges::find(kTypes, code, [](const auto& row) { return row.first; });
  if (type != std::end(kTypes)) return type->second;
  if (absl::StartsWith(code, "O")) {
    return InvalidArgument(
        "holds pickled Python objects, which are never loaded; save an array of numbers, as "
        "numpy.stack() gives");
  }
  if (absl::StartsWith(code, "U") || absl::StartsWith(code, "S"))
    return InvalidArgument("has a string type, and the runtime takes only numbers and bools");
  return InvalidArgument("has the type ", Quoted(code), ", which is no float, integer or bool");
}

absl::StatusOr<Header> ParseHeader(absl::string_view text) {
  const absl::string_view descr = ValueAt(text, "descr");
  if (absl::StartsWith(descr, "["))
    return InvalidArgument("has a structured type; save each field as an array of its own");
  const absl::string_view order = ValueAt(text, "fortran_order");
  const std::optional<Shape> shape = ParseShape(ValueAt(text, "shape"));
  if (descr.size() < 2 || order.empty() || !shape) return InvalidArgument("has a damaged header");
  // A quote and a mark of the byte order come first.
  const absl::string_view code = descr.substr(2, descr.find(descr[0], 2) - 2);
  GF_ASSIGN_OR_RETURN(const DType dtype, ParseType(code));
  return Header{dtype, descr[1] == '>', absl::StartsWith(order, "True"), *shape};
}

absl::StatusOr<SharedBytes> InNativeLayout(const Header& header, const SharedBytes& elements,
                                           const MemoryBudget& budget) {
  if (!header.is_big_endian && !header.is_fortran_order) return elements;
  Shape strides = StridesOf(header.shape);
  if (header.is_fortran_order) {
    strides = StridesOf(Shape(header.shape.rbegin(), header.shape.rend()));
    std::ranges::reverse(strides);
  }
  Cursor cursor(header.shape, strides);
  const size_t width = SizeOf(header.dtype);
  GF_ASSIGN_OR_RETURN(Buffer buffer, budget.Allocate(elements.size()));
  for (size_t at = 0; at < buffer.size(); at += width) {
    char* out = buffer.data() + at;
    std::memcpy(out, elements.data() + cursor.Next() * width, width);
    if (header.is_big_endian) std::reverse(out, out + width);
  }
  return std::move(buffer).Freeze();
}

}  // namespace

bool IsNpy(absl::string_view bytes) { return absl::StartsWith(bytes, kMagic); }

absl::StatusOr<Tensor> ReadNpy(const SharedBytes& bytes, const Resources& resources) {
  constexpr size_t kLengthOffset = kMagic.size() + 2;
  if (!IsNpy(bytes.view())) return InvalidArgument("is no NumPy array");
  if (bytes.size() < kLengthOffset + sizeof(uint32_t)) return InvalidArgument("is cut short");
  const size_t length_bytes = bytes.view()[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + kLengthOffset, length_bytes);
  const size_t start = kLengthOffset + length_bytes + length;
  if (start > bytes.size()) return InvalidArgument("is cut short");
  GF_ASSIGN_OR_RETURN(const Header header,
                      ParseHeader(bytes.view().substr(start - length, length)));
  const size_t size = *ElementCount(header.shape) * SizeOf(header.dtype);
  if (size > bytes.size() - start) {
    return InvalidArgument("is cut short: its shape ", ShapeText(header.shape), " needs ", size,
                           " bytes, but it has ", bytes.size() - start);
  }
  GF_ASSIGN_OR_RETURN(SharedBytes elements,
                      InNativeLayout(header, bytes.Slice(start, size), resources.budget));
  return Tensor::View(header.dtype, header.shape, std::move(elements));
}

}  // namespace graphfold
