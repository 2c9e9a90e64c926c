#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "passes/ir/tensor.h"

// A checkpoint holds a partitioned variable as slices of one tensor, and a graph
// may ask for other slices than those that were saved.

namespace graphfold {

// A range along one axis.
struct Extent {
  // As a length, the whole axis.
  static constexpr int64_t kAll = -1;

  int64_t start = 0;
  int64_t length = kAll;

  int64_t end() const { return start + length; }
  bool operator==(const Extent&) const = default;
};

using Slice = std::vector<Extent>;

// `slice` with a number for each length; nothing unless it lies within `whole`.
std::optional<Slice> Within(Slice slice, const Shape& whole);

// The slice of `whole` that a RestoreV2 node asks for, with a number for each
// length. "4 6 0,2:-" is the first two rows of a 4 by 6 tensor, and "" is all of
// any. Nothing if `text` is malformed or speaks of another shape.
std::optional<Slice> ParseSlice(absl::string_view text, const Shape& whole);

// The key under which a checkpoint's index lists `slice` of the tensor `name`.
std::string SliceKey(absl::string_view name, const Slice& slice);

// The rest take slices of one tensor that came from Within() or ParseSlice().
Shape ShapeOf(const Slice& slice);
Slice Overlap(const Slice& a, const Slice& b);
// Copies the elements that lie in both slices. Each is stored row by row.
void CopyOverlap(const Slice& from, const char* source, const Slice& to, char* target,
                 size_t element_bytes);

}  // namespace graphfold
