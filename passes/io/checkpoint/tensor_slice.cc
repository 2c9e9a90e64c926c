#include "passes/io/checkpoint/tensor_slice.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace graphfold {
namespace {

void AppendBigEndian(uint64_t value, int bytes, std::string& out) {
  while (bytes-- > 0) out.push_back(static_cast<char>(value >> (8 * bytes)));
}

// Keys spell numbers so that they sort as bytes. An unsigned one follows its size.
void AppendUnsigned(uint64_t value, std::string& out) {
  const int bytes = static_cast<int>(std::bit_width(value) + 7) / 8;
  out.push_back(static_cast<char>(bytes));
  AppendBigEndian(value, bytes, out);
}

// A signed one of n bytes has its first n bits inverted. No stored tensor has an
// extent that needs more than eight.
void AppendSigned(int64_t value, std::string& out) {
  const auto bits = static_cast<uint64_t>(value);
  const int bytes = std::min(static_cast<int>(std::bit_width(value < 0 ? ~bits : bits)) / 7 + 1, 8);
  AppendBigEndian(bits ^ (((uint64_t{1} << bytes) - 1) << (7 * bytes)), bytes, out);
}

// The place, among the elements of `slice`, of the first one in a row of `part`.
int64_t StartOfRow(int64_t row, const Slice& part, const Slice& slice) {
  int64_t place = part.back().start - slice.back().start;
  int64_t stride = slice.back().length;
  for (size_t axis = part.size() - 1; axis-- > 0;) {
    place += (part[axis].start - slice[axis].start + row % part[axis].length) * stride;
    row /= part[axis].length;
    stride *= slice[axis].length;
  }
  return place;
}

}  // namespace

std::optional<Slice> Within(Slice slice, const Shape& whole) {
  if (slice.size() != whole.size()) return std::nullopt;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    Extent& extent = slice[axis];
    if (extent.length == Extent::kAll) extent.length = whole[axis];
    if (extent.start < 0 || extent.length < 0 || extent.start > whole[axis] - extent.length) {
      return std::nullopt;
    }
  }
  return slice;
}

std::optional<Slice> ParseSlice(absl::string_view text, const Shape& whole) {
  if (text.empty()) return Within(Slice(whole.size()), whole);
  const std::vector<absl::string_view> words = absl::StrSplit(text, ' ');
  if (words.size() != whole.size() + 1) return std::nullopt;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (words[axis] != absl::StrCat(whole[axis])) return std::nullopt;
  }
  Slice slice;
  for (const absl::string_view range : absl::StrSplit(words.back(), ':')) {
    Extent& extent = slice.emplace_back();
    const std::pair<absl::string_view, absl::string_view> numbers = absl::StrSplit(range, ',');
    if (range != "-" && !(absl::SimpleAtoi(numbers.first, &extent.start) &&
                          absl::SimpleAtoi(numbers.second, &extent.length))) {
      return std::nullopt;
    }
  }
  return Within(std::move(slice), whole);
}

std::string SliceKey(absl::string_view name, const Slice& slice) {
  const absl::string_view zero("\0", 1);
  std::string key;
  AppendUnsigned(0, key);
  absl::StrAppend(&key,
                  absl::StrReplaceAll(name, {{zero, absl::StrCat(zero, "\xff")},
                                             {"\xff", absl::StrCat("\xff", zero)}}),
                  zero, "\x01");
  AppendUnsigned(slice.size(), key);
  for (const Extent& extent : slice) {
    AppendSigned(extent.start, key);
    AppendSigned(extent.length, key);
  }
  return key;
}

Shape ShapeOf(const Slice& slice) {
  Shape shape;
  for (const Extent& extent : slice) shape.push_back(extent.length);
  return shape;
}

Slice Overlap(const Slice& a, const Slice& b) {
  Slice both;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const int64_t start = std::max(a[axis].start, b[axis].start);
    both.push_back({start, std::max<int64_t>(std::min(a[axis].end(), b[axis].end()) - start, 0)});
  }
  return both;
}

void CopyOverlap(const Slice& from, const char* source, const Slice& to, char* target,
                 size_t element_bytes) {
  const Slice both = Overlap(from, to);
  const int64_t count = ElementCount(ShapeOf(both)).value_or(0);
  if (count == 0 || both.empty()) return;
  const int64_t row_length = both.back().length;
  for (int64_t row = 0; row < count / row_length; ++row) {
    std::memcpy(target + StartOfRow(row, both, to) * element_bytes,
                source + StartOfRow(row, both, from) * element_bytes, row_length * element_bytes);
  }
}

}  // namespace graphfold
