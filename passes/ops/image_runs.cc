#include "passes/ops/image_runs.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "passes/ops/copying.h"
#include "passes/ops/floats.h"

namespace graphfold::run {
namespace {

// Where the pixels of a resized axis come from. TensorFlow works this out in float, and so does
// this, or a pixel near a boundary would fall on its other side.
class ResizedAxis {
 public:
  struct Tap {
    int64_t index;
    float weight;
  };
  using Taps = absl::InlinedVector<Tap, 4>;

  ResizedAxis(const Evaluation& op, int axis)
      : op_(op.node().op()),
        aligns_corners_(op.node().BoolAttr("align_corners") == true),
        centers_pixels_(op.node().BoolAttr("half_pixel_centers") == true),
        size_(op.inputs[0].shape()[axis]) {
    const int64_t resized = op.shapes[0][axis];
    const int64_t corner = aligns_corners_ && resized > 1 ? 1 : 0;
    scale_ = static_cast<float>(size_ - corner) / static_cast<float>(resized - corner);
  }

  int64_t Nearest(int64_t pixel) const {
    const float place = (static_cast<float>(pixel) + (centers_pixels_ ? 0.5F : 0)) * scale_;
    return Clamped(aligns_corners_ ? std::round(place) : std::floor(place));
  }

  Taps TapsOf(int64_t pixel) const {
    const auto at = static_cast<float>(pixel);
    if (op_ == Op::kResizeArea) return Covered(at * scale_, (at + 1) * scale_);
    const float place = centers_pixels_ ? (at + 0.5F) * scale_ - 0.5F : at * scale_;
    const float left = std::floor(place);
    if (op_ == Op::kResizeBicubic) return Cubic(left, place - left);
    return {{Clamped(left), 1 - (place - left)}, {Clamped(std::ceil(place)), place - left}};
  }

 private:
  int64_t Clamped(float index) const {
    return std::clamp<int64_t>(static_cast<int64_t>(index), 0, size_ - 1);
  }

  Taps Covered(float begin, float end) const {
    Taps taps;
    for (auto index = static_cast<int64_t>(begin); static_cast<float>(index) < end; ++index) {
      const auto left = static_cast<float>(index);
      taps.push_back({Clamped(left), (std::min(left + 1, end) - std::max(left, begin)) / scale_});
    }
    return taps;
  }

  // Keys's kernel, at a fraction that is rounded to the steps of TensorFlow's table.
  Taps Cubic(float left, float fraction) const {
    constexpr float kSteps = 1024;
    const float a = centers_pixels_ ? -0.5F : -0.75F;
    Taps taps;
    float total = 0;
    for (const float step : {-1.0F, 0.0F, 1.0F, 2.0F}) {
      const float index = left + step;
      if (centers_pixels_ && (index < 0 || index >= static_cast<float>(size_))) continue;
      const float x = std::fabs(step - std::nearbyint(fraction * kSteps) / kSteps);
      const float weight =
          x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
      taps.push_back({Clamped(index), weight});
      total += weight;
    }
    for (Tap& tap : taps) tap.weight /= total;
    return taps;
  }

  Op op_;
  bool aligns_corners_;
  bool centers_pixels_;
  int64_t size_;
  float scale_;
};

bool ResizesImages(const Evaluation& op) {
  return op.inputs[0].rank() == 4 && op.inputs[0].size() > 0 && ElementCount(op.shapes[0]) > 0;
}

// A resize takes any real type, and gives floats.
std::optional<Tensor> AsFloats(const Tensor& tensor, const Resources& resources) {
  if (tensor.dtype() == DType::kFloat) return AlignedFloats(tensor, resources.budget);
  const bool is_real = IsFloating(tensor.dtype());
  if (!is_real && !IsInteger(tensor.dtype())) return std::nullopt;
  return MakeFloats(tensor.shape(), resources, [&](float* out) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      out[i] =
          is_real ? static_cast<float>(tensor.DoubleAt(i)) : static_cast<float>(tensor.IntAt(i));
    }
  });
}

// A batch of images, seen as [batch, rows, block, columns, block, ..., rest].
struct Blocks {
  Blocks(const Shape& batched, const Ints& blocks) {
    const int64_t axes = std::ssize(blocks);
    const int64_t rest = ElementCount(absl::MakeSpan(batched).subspan(1 + axes)).value_or(0);
    int64_t batch = batched[0];
    for (const int64_t block : blocks) batch /= block;
    in_space = {batch};
    in_batch = Shape(blocks.begin(), blocks.end());
    in_batch.push_back(batch);
    space = batched;
    space[0] = batch;
    for (int64_t i = 0; i < axes; ++i) {
      in_space.insert(in_space.end(), {batched[1 + i], blocks[i]});
      in_batch.push_back(batched[1 + i]);
      space[1 + i] = MultiplySizes(batched[1 + i], blocks[i]);
      to_batch.insert(to_batch.begin() + i, 2 + 2 * i);
      to_batch.push_back(1 + 2 * i);
    }
    to_batch.insert(to_batch.begin() + axes, 0);
    to_batch.push_back(1 + 2 * axes);
    in_space.push_back(rest);
    in_batch.push_back(rest);
  }

  Ints ToSpace() const {
    Ints inverse(to_batch.size());
    for (int64_t axis = 0; axis < std::ssize(inverse); ++axis) inverse[to_batch[axis]] = axis;
    return inverse;
  }

  // The shape of the images, with their padding or before they are cropped.
  Shape space;
  Shape in_space;
  // The same axes as [block, block, ..., batch, rows, columns, ..., rest].
  Shape in_batch;
  Ints to_batch;
};

// Whether `edges` and the `inner` shape add up to the `outer` one.
bool AreEdges(const Ints& edges, const Shape& inner, Shape outer) {
  for (size_t i = 0; i < edges.size(); ++i) outer[1 + i / 2] -= edges[i];
  return outer == inner;
}

bool HasEdges(const Evaluation& op) {
  const std::optional<Ints>& edges = op.operands.ints(2);
  return edges && edges->size() == 2 * op.operands.ints(1)->size() &&
         std::ranges::all_of(*edges, [](int64_t edge) { return edge >= 0; });
}

// Puts zeros around `source`; `before` has their count for each of the first axes.
Tensors ZeroPadded(const Evaluation& op, const Tensor& source, const Shape& shape,
                   const Shape& before) {
  if (shape == source.shape()) return {source};
  return MapIndices(
      op, source, shape, static_cast<int>(before.size()), [&](int axis, int64_t index) {
        return index - before[axis] < source.shape()[axis] ? index - before[axis] : -1;
      });
}

}  // namespace

Tensors ResizeNearest(const Evaluation& op) {
  if (!ResizesImages(op)) return {};
  const ResizedAxis axes[] = {{op, 1}, {op, 2}};
  return MapIndices(op, op.inputs[0], op.shapes[0], 3, [&](int axis, int64_t index) {
    return axis == 0 ? index : axes[axis - 1].Nearest(index);
  });
}

Tensors Interpolate(const Evaluation& op) {
  const std::optional<Tensor> images =
      ResizesImages(op) ? AsFloats(op.inputs[0], op.resources) : std::nullopt;
  if (!images) return {};
  const Shape& shape = op.shapes[0];
  const Shape strides = StridesOf(images->shape());
  const ResizedAxis rows(op, 1);
  const ResizedAxis columns(op, 2);
  return MakeFloats(op, shape, [&](float* out) {
    for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
      if (!op.resources.cancellation.Check().ok()) return;
      const float* image = FloatsIn(*images) + row / shape[1] * strides[0];
      const ResizedAxis::Taps down = rows.TapsOf(row % shape[1]);
      for (int64_t column = 0; column < shape[2]; ++column, out += shape[3]) {
        std::fill_n(out, shape[3], 0.0F);
        for (const auto [x, x_weight] : columns.TapsOf(column)) {
          for (const auto [y, y_weight] : down) {
            const float* pixel = image + y * strides[1] + x * strides[2];
            const float weight = x_weight * y_weight;
            for (int64_t channel = 0; channel < shape[3]; ++channel)
              out[channel] += weight * pixel[channel];
          }
        }
      }
    }
  });
}

Tensors SpaceToBatch(const Evaluation& op) {
  if (!HasEdges(op)) return {};
  const Ints& edges = *op.operands.ints(2);
  const Blocks blocks(op.shapes[0], *op.operands.ints(1));
  if (!AreEdges(edges, op.inputs[0].shape(), blocks.space)) return {};
  Shape before = {0};
  for (size_t i = 0; i < edges.size(); i += 2) before.push_back(edges[i]);
  const Tensors padded = ZeroPadded(op, op.inputs[0], blocks.space, before);
  if (padded.empty()) return {};
  return CopyView(op, padded[0], Permuted(blocks.in_space, blocks.to_batch), op.shapes[0]);
}

Tensors BatchToSpace(const Evaluation& op) {
  if (!HasEdges(op)) return {};
  const Ints& edges = *op.operands.ints(2);
  const Blocks blocks(op.inputs[0].shape(), *op.operands.ints(1));
  if (!AreEdges(edges, op.shapes[0], blocks.space)) return {};
  if (ElementCount(blocks.space) != op.inputs[0].size()) return {};
  Tensors whole =
      CopyView(op, op.inputs[0], Permuted(blocks.in_batch, blocks.ToSpace()), blocks.space);
  if (whole.empty() || blocks.space == op.shapes[0]) return whole;
  StridedView cropped = {op.shapes[0], StridesOf(blocks.space)};
  for (size_t i = 0; i < edges.size(); i += 2)
    cropped.start += edges[i] * cropped.strides[1 + i / 2];
  return CopyView(op, whole[0], cropped, op.shapes[0]);
}

Tensors MoveBlocksAcrossChannels(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const bool to_depth = op.node().op() == Op::kSpaceToDepth;
  if (ElementCount(op.shapes[0]) != input.size() || input.size() == 0) return {};
  const int64_t block = *op.node().IntAttr("block_size");
  const Shape& deep = to_depth ? op.shapes[0] : input.shape();
  const auto move = [&](const Shape& from, const Ints& order) {
    return CopyView(op, input, Permuted(from, order), op.shapes[0]);
  };
  if (HasChannelsFirst(op.node())) {
    const int64_t channels = deep[1] / block / block;
    return to_depth ? move({deep[0], channels, deep[2], block, deep[3], block}, {0, 3, 5, 1, 2, 4})
                    : move({deep[0], block, block, channels, deep[2], deep[3]}, {0, 3, 4, 1, 5, 2});
  }
  const int64_t run = deep[3] / block;
  return move(to_depth ? Shape{deep[0], deep[1], block, deep[2], run}
                       : Shape{deep[0], deep[1], deep[2], block, run},
              {0, 1, 3, 2, 4});
}

Tensors ExtractPatches(const Evaluation& op) {
  constexpr int64_t kLargestWindow = int64_t{1} << 16;
  const Tensor& images = op.inputs[0];
  const auto sizes = op.node().IntsAttr("ksizes");
  const auto strides = op.node().IntsAttr("strides");
  const auto rates = op.node().IntsAttr("rates");
  for (const auto list : {sizes, strides, rates}) {
    if (list.size() != 4 || std::ranges::min(list) < 1 || std::ranges::max(list) > kLargestWindow)
      return {};
  }
  if (images.rank() != 4 || images.size() == 0) return {};
  Shape padded = images.shape();
  Shape before(3, 0);
  Shape shape = images.shape();
  for (const int axis : {1, 2}) {
    const int64_t window = (sizes[axis] - 1) * rates[axis] + 1;
    if (op.node().StringAttr("padding") == "SAME") {
      const auto [front, back] = *SamePadding(padded[axis], window, strides[axis]);
      before[axis] = front;
      padded[axis] += front + back;
    }
    if (padded[axis] < window) return {};
    shape[axis] = (padded[axis] - window) / strides[axis] + 1;
    shape[3] = MultiplySizes(shape[3], sizes[axis]);
  }
  const Tensors source = ZeroPadded(op, images, padded, before);
  if (source.empty()) return {};
  const Shape steps = StridesOf(padded);
  const auto step = [&](int axis, int64_t by) { return steps[axis] * std::min(by, padded[axis]); };
  const StridedView patches = {{shape[0], shape[1], shape[2], sizes[1], sizes[2], padded[3]},
                               {steps[0], step(1, strides[1]), step(2, strides[2]),
                                step(1, rates[1]), step(2, rates[2]), 1}};
  return CopyView(op, source[0], patches, shape);
}

}  // namespace graphfold::run
