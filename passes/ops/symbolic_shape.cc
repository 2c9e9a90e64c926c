#include "passes/ops/symbolic_shape.h"

#include <algorithm>

namespace graphfold {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 56;

// The dimension `back` places from the end, with 1s before the first.
int64_t FromEnd(const Shape& shape, size_t back) {
  return back < shape.size() ? shape[shape.size() - 1 - back] : 1;
}

}  // namespace

bool IsSymbolicallyDefined(const PartialShape& shape) {
  return shape && std::ranges::find(*shape, kUnknownSize) == shape->end();
}

bool IsFullyKnown(const PartialShape& shape) {
  return shape && std::ranges::all_of(*shape, [](int64_t size) { return size >= 0; });
}

bool SymbolicallyEqual(const PartialShape& a, const PartialShape& b) {
  return IsSymbolicallyDefined(a) && a == b;
}

PartialShape BroadcastSymbolically(const PartialShape& a, const PartialShape& b) {
  if (!IsSymbolicallyDefined(a) || !IsSymbolicallyDefined(b)) return std::nullopt;
  for (size_t back = 0; back < std::max(a->size(), b->size()); ++back) {
    const int64_t x = FromEnd(*a, back);
    const int64_t y = FromEnd(*b, back);
    if (x != y && x != 1 && y != 1) return std::nullopt;
  }
  return BroadcastAssumingValid(a, b);
}

PartialShape BroadcastAssumingValid(const PartialShape& a, const PartialShape& b) {
  if (!a || !b) return std::nullopt;
  Shape result(std::max(a->size(), b->size()));
  for (size_t back = 0; back < result.size(); ++back) {
    const int64_t x = FromEnd(*a, back);
    const int64_t y = FromEnd(*b, back);
    int64_t& size = result[result.size() - 1 - back];
    if (x == y || y == 1) {
      size = x;
    } else if (x == 1) {
      size = y;
    } else if (x >= 0 && y >= 0) {
      return std::nullopt;
    } else {
      size = std::max({x, y, kUnknownSize});
    }
  }
  return result;
}

int64_t AddSizes(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return a + b;
  return a < 0 || b < 0 || a > kLargestSize - b ? kUnknownSize : a + b;
}

int64_t MultiplySizes(int64_t a, int64_t b) {
  if (a == 0 || b == 0 || a == 1 || b == 1) return a * b;
  return a < 0 || b < 0 || a > kLargestSize / b ? kUnknownSize : a * b;
}

int64_t DivideSize(int64_t size, int64_t divisor) {
  if (divisor == 1) return size;
  return size < 0 || divisor < 1 ? kUnknownSize : size / divisor + (size % divisor != 0 ? 1 : 0);
}

std::optional<int> AxisIndex(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) return std::nullopt;
  return axis < 0 ? axis + rank : axis;
}

}  // namespace graphfold
