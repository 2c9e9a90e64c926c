#include "passes/ops/copying.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace graphfold {
namespace {

template <typename Next>
Tensors Copy(const Evaluation& op, const Tensor& source, const Shape& shape, int64_t length,
             Next next) {
  const size_t width = SizeOf(source.dtype());
  int64_t offset = 0;
  // How much of the run at `offset` is yet to be copied.
  int64_t left = 0;
  return op.Make(source.dtype(), shape, [&](char* out, int64_t count) {
    while (count > 0) {
      if (left == 0) {
        offset = next();
        left = length;
      }
      const int64_t taken = std::min(left, count);
      const size_t bytes = taken * width;
      if (offset < 0) {
        std::memset(out, 0, bytes);
      } else if (const char* from = source.bytes().data() + (offset + length - left) * width;
                 bytes == sizeof(float)) {
        // With a constant size, this is one move and no call.
        std::memcpy(out, from, sizeof(float));
      } else {
        std::memcpy(out, from, bytes);
      }
      out += bytes;
      count -= taken;
      left -= taken;
    }
    return true;
  });
}

}  // namespace

Tensors CopyRuns(const Evaluation& op, const Tensor& source, const Shape& shape, int64_t length,
                 absl::FunctionRef<int64_t()> next) {
  return Copy(op, source, shape, length, next);
}

StridedView Permuted(const Shape& shape, absl::Span<const int64_t> order) {
  const Shape strides = StridesOf(shape);
  StridedView view;
  for (const int64_t axis : order) {
    view.counts.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

Tensors CopyView(const Evaluation& op, const Tensor& source, StridedView view, const Shape& shape) {
  int64_t length = 1;
  while (!view.counts.empty() && (view.counts.back() == 1 || view.strides.back() == length)) {
    length = MultiplySizes(length, view.counts.back());
    view.counts.pop_back();
    view.strides.pop_back();
  }
  Cursor cursor(std::move(view.counts), std::move(view.strides), view.start);
  return Copy(op, source, shape, length, [&] { return cursor.Next(); });
}

Tensors MapIndices(const Evaluation& op, const Tensor& source, const Shape& shape, int axes,
                   absl::FunctionRef<int64_t(int axis, int64_t index)> map) {
  const int64_t length = ElementCount(absl::MakeSpan(shape).subspan(axes)).value_or(0);
  Shape position(axes, 0);
  return Copy(op, source, shape, length, [&] {
    int64_t row = 0;
    for (int axis = 0; axis < axes && row >= 0; ++axis) {
      const int64_t index = map(axis, position[axis]);
      row = index < 0 ? -1 : row * source.shape()[axis] + index;
    }
    for (int axis = axes - 1; axis >= 0; --axis) {
      position[axis] = (position[axis] + 1) % shape[axis];
      if (position[axis] != 0) break;
    }
    return row * length;
  });
}

}  // namespace graphfold
