#include "passes/ops/layer_runs.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "passes/kernels/products.h"
#include "passes/ops/floats.h"
#include "passes/ops/op_record.h"

namespace graphfold::run {
namespace {

// How a window slides along one axis of an image.
struct Slide {
  int64_t size = 1;
  int64_t places = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;
};

// Which pixels of a batch of volumes a window covers. An image is a volume of depth 1.
class Window {
 public:
  using Corner = std::array<int64_t, 4>;

  // For shapes with the channels last. Nothing if the op's attributes are not valid.
  static std::optional<Window> Of(const Node& node, const Shape& input, const Shape& output,
                                  absl::Span<const int64_t> taps) {
    const size_t first_axis = HasChannelsFirst(node) ? 2 : 1;
    const auto item = [](absl::Span<const int64_t> list, size_t index, int64_t absent) {
      return index < list.size() ? list[index] : absent;
    };
    Window window;
    for (size_t i = 0; i + 2 < input.size(); ++i) {
      Slide& slide = window.slides_[i + 5 - input.size()];
      slide = {input[1 + i],
               output[1 + i],
               taps[i],
               item(node.IntsAttr("strides"), first_axis + i, 1),
               item(node.IntsAttr("dilations"), first_axis + i, 1),
               item(ListedPadding(node), 2 * (first_axis + i), 0)};
      for (const int64_t number : {slide.taps, slide.stride, slide.dilation}) {
        if (number < 1 || number > kLargestWindow) return std::nullopt;
      }
      const int64_t span = (slide.places - 1) * slide.stride + (slide.taps - 1) * slide.dilation;
      if (node.StringAttr("padding") == "SAME")
        slide.padding = std::max<int64_t>(span + 1 - slide.size, 0) / 2;
    }
    const auto& [depth, height, width] = window.slides_;
    if (depth.taps * height.taps * width.taps > kLargestWindow) return std::nullopt;
    for (int64_t z = 0; z < depth.taps; ++z) {
      for (int64_t y = 0; y < height.taps; ++y) {
        for (int64_t x = 0; x < width.taps; ++x)
          window.offsets_.push_back({z * depth.dilation, y * height.dilation, x * width.dilation});
      }
    }
    return window;
  }

  int64_t taps() const { return std::ssize(offsets_); }

  // The sample, and the place of the first tap, for a pixel of the output.
  Corner CornerOf(int64_t pixel) const {
    Corner corner;
    for (int axis = 2; axis >= 0; --axis) {
      const Slide& slide = slides_[axis];
      corner[1 + axis] = pixel % slide.places * slide.stride - slide.padding;
      pixel /= slide.places;
    }
    corner[0] = pixel;
    return corner;
  }

  // The pixel of the input under a tap, or -1 in the padding.
  int64_t PixelAt(const Corner& corner, int64_t tap) const {
    int64_t pixel = corner[0];
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t at = corner[1 + axis] + offsets_[tap][axis];
      if (at < 0 || at >= slides_[axis].size) return -1;
      pixel = pixel * slides_[axis].size + at;
    }
    return pixel;
  }

 private:
  static constexpr int64_t kLargestWindow = int64_t{1} << 20;

  std::array<Slide, 3> slides_;
  std::vector<std::array<int64_t, 3>> offsets_;
};

// Moves axis 1 to the end, or back.
Shape Rotated(Shape shape, bool to_end) {
  std::rotate(shape.begin() + 1, to_end ? shape.begin() + 2 : shape.end() - 1, shape.end());
  return shape;
}

std::optional<Tensor> MoveChannels(const Tensor& tensor, bool to_end, const Resources& resources) {
  const Shape shape = Rotated(tensor.shape(), to_end);
  Cursor cursor(shape, Rotated(StridesOf(tensor.shape()), to_end));
  return MakeFloats(shape, resources, [&](float* out) {
    std::generate_n(out, tensor.size(), [&] { return tensor.Get<float>(cursor.Next()); });
  });
}

// An op's data and result, both with the channels last.
struct Images {
  Window window;
  const float* data;
  int64_t channels;
  int64_t out_pixels;
  int64_t out_channels;
  float* out;
};

Tensors SlideOver(const Evaluation& op, absl::Span<const int64_t> taps,
                  absl::FunctionRef<void(const Images&)> compute) {
  const bool channels_first = HasChannelsFirst(op.node());
  const Shape shape = channels_first ? Rotated(op.shapes[0], true) : op.shapes[0];
  if (op.inputs[0].dtype() != DType::kFloat || op.inputs[0].shape().size() != shape.size())
    return {};
  const std::optional<Tensor> data = channels_first
                                         ? MoveChannels(op.inputs[0], true, op.resources)
                                         : AlignedFloats(op.inputs[0], op.resources.budget);
  const std::optional<Window> window =
      data ? Window::Of(op.node(), data->shape(), shape, taps) : std::nullopt;
  if (!window) return {};
  Tensors result = MakeFloats(op, shape, [&](float* out) {
    compute({*window, FloatsIn(*data), data->shape().back(), *ElementCount(shape) / shape.back(),
             shape.back(), out});
  });
  if (result.empty() || !channels_first) return result;
  std::optional<Tensor> moved = MoveChannels(result[0], false, op.resources);
  return moved ? Tensors{*std::move(moved)} : Tensors();
}

// The channels of the data, or 0 if the data and the filter do not have the output's rank.
int64_t ChannelsUnderFilter(const Evaluation& op) {
  const Shape& data = op.inputs[0].shape();
  const Tensor& filter = op.inputs[1];
  const bool fits = data.size() == op.shapes[0].size() && filter.shape().size() == data.size();
  if (!fits || filter.dtype() != DType::kFloat || filter.size() == 0) return 0;
  return HasChannelsFirst(op.node()) ? data[1] : data.back();
}

bool IsCancelledAt(int64_t pixel, const Evaluation& op) {
  return pixel % 1024 == 0 && !op.resources.cancellation.Check().ok();
}

// The padding takes no part, so an average divides by the taps that lie in the image.
Tensors Pool(const Evaluation& op, Op combining, bool averages) {
  const auto combine = RecordOf(combining).arithmetic.floats;
  const auto taps = op.node().IntsAttr("ksize").subspan(HasChannelsFirst(op.node()) ? 2 : 1);
  return SlideOver(op, taps, [&](const Images& images) {
    const int64_t channels = images.channels;
    for (int64_t pixel = 0; pixel < images.out_pixels && !IsCancelledAt(pixel, op); ++pixel) {
      float* out = images.out + pixel * channels;
      std::fill_n(out, channels, averages ? 0 : std::numeric_limits<float>::lowest());
      const Window::Corner corner = images.window.CornerOf(pixel);
      float count = 0;
      for (int64_t tap = 0; tap < images.window.taps(); ++tap) {
        const int64_t source = images.window.PixelAt(corner, tap);
        if (source < 0) continue;
        combine(out, 1, images.data + source * channels, 1, channels, out);
        ++count;
      }
      if (averages) RecordOf(Op::kRealDiv).arithmetic.floats(out, 1, &count, 0, channels, out);
    }
  });
}

}  // namespace

absl::Span<const int64_t> ListedPadding(const Node& node) {
  const absl::Span<const int64_t> of_int8_op = node.IntsAttr("padding_list");
  return of_int8_op.empty() ? node.IntsAttr("explicit_paddings") : of_int8_op;
}

Tensors Convolve(const Evaluation& op) {
  const Tensor& filter = op.inputs[1];
  const int64_t channels = ChannelsUnderFilter(op);
  if (channels == 0) return {};
  const int64_t depth = filter.shape().end()[-2];
  const int64_t groups = channels / depth;
  if (channels % depth != 0 || filter.shape().back() % groups != 0) return {};
  return SlideOver(op, filter.shape(), [&](const Images& images) {
    const int64_t columns = images.out_channels / groups;
    for (int64_t group = 0; group < groups; ++group) {
      const auto read_patch = [&](int64_t pixel, int64_t first, int64_t count, float* out) {
        const Window::Corner corner = images.window.CornerOf(pixel);
        for (int64_t tap = first / depth, skipped = first % depth; count > 0; ++tap) {
          const int64_t length = std::min(depth - skipped, count);
          const int64_t source = images.window.PixelAt(corner, tap);
          const int64_t start = source * channels + group * depth + std::exchange(skipped, 0);
          out = source < 0 ? std::fill_n(out, length, 0.0F)
                           : std::copy_n(images.data + start, length, out);
          count -= length;
        }
      };
      const MatrixView weights = {Element(filter, group * columns), images.out_channels};
      graphfold::MultiplyMatrices(
          {images.out_pixels, images.window.taps() * depth, columns, images.out_channels},
          read_patch, weights, images.out + group * columns, op.resources);
    }
  });
}

Tensors ConvolveDepthwise(const Evaluation& op) {
  const int64_t channels = ChannelsUnderFilter(op);
  if (channels == 0 || channels != op.inputs[1].shape()[2]) return {};
  const std::optional<Tensor> filter = AlignedFloats(op.inputs[1], op.resources.budget);
  if (!filter) return {};
  const int64_t multiplier = filter->shape()[3];
  return SlideOver(op, filter->shape(), [&](const Images& images) {
    const int64_t width = images.out_channels;
    std::vector<RowPair> pairs;
    // Each channel of a tap, as often as the multiplier says.
    std::vector<float> repeated(multiplier > 1 ? filter->size() : 0);
    for (int64_t pixel = 0; pixel < images.out_pixels && !IsCancelledAt(pixel, op); ++pixel) {
      const Window::Corner corner = images.window.CornerOf(pixel);
      pairs.clear();
      for (int64_t tap = 0; tap < images.window.taps(); ++tap) {
        const int64_t source = images.window.PixelAt(corner, tap);
        if (source < 0) continue;
        const float* values = images.data + source * channels;
        for (int64_t i = 0; multiplier > 1 && i < width; ++i)
          repeated[tap * width + i] = values[i / multiplier];
        pairs.push_back(
            {multiplier > 1 ? &repeated[tap * width] : values, FloatsIn(*filter) + tap * width});
      }
      SumRowProducts(pairs, width, images.out + pixel * width);
    }
  });
}

// The window slides over the result, and each pixel of the data adds to those that it covers.
Tensors ConvolveTransposed(const Evaluation& op) {
  const Tensor& filter = op.inputs[1];
  const Tensor& given = op.inputs[2];
  const bool channels_first = HasChannelsFirst(op.node());
  const Shape shape = channels_first ? Rotated(op.shapes[0], true) : op.shapes[0];
  const auto fits = [&](const Tensor& tensor) {
    return tensor.dtype() == DType::kFloat && tensor.rank() == std::ssize(shape) &&
           tensor.size() > 0;
  };
  if (!fits(filter) || !fits(given)) return {};
  const std::optional<Tensor> data =
      channels_first ? MoveChannels(given, true, op.resources) : given;
  if (!data) return {};
  const ProductSizes sizes = {data->size() / data->shape().back(), data->shape().back(),
                              shape.back()};
  const std::optional<Window> window = Window::Of(op.node(), shape, data->shape(), filter.shape());
  if (!window || data->shape()[0] != shape[0] || filter.shape().back() != sizes.terms ||
      filter.shape().end()[-2] != sizes.columns) {
    return {};
  }
  const auto add = RecordOf(Op::kAdd).arithmetic.floats;
  Tensors result = MakeFloats(op, shape, [&](float* out) {
    std::fill_n(out, *ElementCount(shape), 0.0F);
    for (int64_t tap = 0; tap < window->taps(); ++tap) {
      const MatrixView weights = {Element(filter, tap * sizes.columns * sizes.terms), 1,
                                  sizes.terms};
      const auto shares =
          MakeFloats({sizes.rows, sizes.columns}, op.resources, [&](float* product) {
            graphfold::MultiplyMatrices(sizes, MatrixView{Element(*data, 0), sizes.terms}, weights,
                                        product, op.resources);
          });
      if (!shares) return;
      for (int64_t pixel = 0; pixel < sizes.rows; ++pixel) {
        const int64_t covered = window->PixelAt(window->CornerOf(pixel), tap);
        if (covered < 0) continue;
        float* sum = out + covered * sizes.columns;
        add(sum, 1, FloatsIn(*shares) + pixel * sizes.columns, 1, sizes.columns, sum);
      }
    }
  });
  if (result.empty() || !channels_first) return result;
  std::optional<Tensor> moved = MoveChannels(result[0], false, op.resources);
  return moved ? Tensors{*std::move(moved)} : Tensors();
}

Tensors PoolLargest(const Evaluation& op) { return Pool(op, Op::kMaximum, false); }

Tensors PoolAverage(const Evaluation& op) { return Pool(op, Op::kAdd, true); }

Tensors MultiplyMatrices(const Evaluation& op) {
  const Tensor& a = op.inputs[0];
  const Tensor& b = op.inputs[1];
  const Shape& shape = op.shapes[0];
  if (a.dtype() != DType::kFloat || b.dtype() != DType::kFloat) return {};
  if (a.rank() < 2 || b.rank() < 2 || std::max(a.rank(), b.rank()) != std::ssize(shape)) return {};
  const auto batch_of = [](const Shape& sizes) { return Shape(sizes.begin(), sizes.end() - 2); };
  const Shape batch = batch_of(shape);
  if (BroadcastSymbolically(batch_of(a.shape()), batch_of(b.shape())) != batch) return {};
  const LayerForm& form = RecordOf(op.node().op()).layer;
  const bool flip_a = op.node().BoolAttr(form.transposes_data) == true;
  const bool flip_b = op.node().BoolAttr(form.transposes_weights) == true;
  const ProductSizes sizes = {shape.end()[-2], a.shape().end()[flip_a ? -2 : -1], shape.back()};
  if (sizes.terms != b.shape().end()[flip_b ? -1 : -2]) return {};
  const auto matrix = [](const Tensor& tensor, int64_t index, bool flip) {
    const int64_t width = tensor.shape().back();
    const char* start = Element(tensor, index * tensor.shape().end()[-2] * width);
    return flip ? MatrixView{start, 1, width} : MatrixView{start, width, 1};
  };
  Cursor in_a = Cursor::Broadcasting(batch_of(a.shape()), batch);
  Cursor in_b = Cursor::Broadcasting(batch_of(b.shape()), batch);
  return MakeFloats(op, shape, [&](float* out) {
    const float* end = out + *ElementCount(shape);
    for (; out < end && op.resources.cancellation.Check().ok(); out += sizes.rows * sizes.columns) {
      graphfold::MultiplyMatrices(sizes, matrix(a, in_a.Next(), flip_a),
                                  matrix(b, in_b.Next(), flip_b), out, op.resources);
    }
  });
}

}  // namespace graphfold::run
