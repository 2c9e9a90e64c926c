// The mean of a linear layer's outputs is the layer's output for the mean of its inputs. So a
// convolution whose windows tile the image need work on one window alone, if a global average
// pool is all that reads it.

#include <algorithm>
#include <optional>
#include <vector>

#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

bool IsGlobalPool(const Node& mean, Shapes& shapes) {
  const std::vector<bool> spatial = {false, true, true, false};
  return !mean.opaque() && ReducedAxes(shapes.OperandsOf(mean)) == spatial;
}

bool IsOnePixel(const Shape& window) { return window[1] == 1 && window[2] == 1; }

// The shape [-1, height, width, channels] of a batch of windows, if each pixel lies in just one.
std::optional<Shape> TilingWindow(const Node& conv, Shapes& shapes) {
  const Shape image = shapes.Of(conv.input(0)).value_or(Shape());
  const Shape filter = shapes.Of(conv.input(1)).value_or(Shape());
  if (image.size() != 4 || filter.size() != 4 || filter[0] < 1 || filter[1] < 1)
    return std::nullopt;
  const absl::Span<const int64_t> dilations = conv.IntsAttr("dilations");
  if (HasChannelsFirst(conv) || conv.StringAttr("padding") == "EXPLICIT" ||
      !std::ranges::equal(conv.IntsAttr("strides"), Ints{1, filter[0], filter[1], 1}) ||
      std::ranges::count(dilations, 1) < std::ssize(dilations)) {
    return std::nullopt;
  }
  const Shape window = {-1, filter[0], filter[1], image[3]};
  if (IsOnePixel(window)) return window;
  const int64_t size = ElementCount(absl::MakeSpan(image).subspan(1)).value_or(0);
  if (size == 0 || size > INT32_MAX || image[1] % filter[0] != 0 || image[2] % filter[1] != 0)
    return std::nullopt;
  return window;
}

// Adds the nodes that average the windows of a convolution.
class WindowAverager {
 public:
  WindowAverager(const Node& conv, PassContext& context) : conv_(conv), context_(context) {}

  // TensorFlow transposes a tensor to reduce two axes that lie apart, so each has its own Mean.
  Value Average(const Shape& window) {
    Value x = conv_.input(0);
    if (IsOnePixel(window)) return Mean(x, {1, 2});
    const Shape image = *context_.shapes().Of(x);
    x = Mean(Reshape(x, {-1, image[1] / window[1], window[1] * image[2] * image[3]}), {1});
    x = Mean(Reshape(x, {-1, image[2] / window[2], window[2] * image[3]}), {1});
    return Reshape(x, window);
  }

 private:
  Value Reshape(Value x, absl::Span<const int64_t> shape) {
    const Value sizes = AddConstantBeside(conv_, x, "/sizes", IntVector(shape), context_);
    return AddHelper(conv_, "/windows", Typed(kReshape, x.dtype(), {x, sizes}),
                     context_.rewriter());
  }

  Value Mean(Value x, absl::Span<const int64_t> along) {
    const Value axes = AddConstantBeside(conv_, x, "/axes", IntVector(along), context_);
    Operation mean = Typed(kMean, x.dtype(), {x, axes});
    mean.attrs.push_back({"keep_dims", AttrValue::Bool(true)});
    return AddHelper(conv_, "/mean", std::move(mean), context_.rewriter());
  }

  const Node& conv_;
  PassContext& context_;
};

}  // namespace

// Mean(Conv2D(x, w) + bias, [1, 2]) => Mean(Conv2D(the mean window of x, w) + bias, [1, 2])
bool HoistMean(const Node& mean, PassContext& context) {
  const Node* bias_add = NodeOf(mean.input(0), kBiasAdd);
  const Node* conv = NodeOf((bias_add == nullptr ? mean : *bias_add).input(0), kConv2D);
  if (conv == nullptr || !HasOneReader(*conv) || conv->output_type() != DType::kFloat) return false;
  if (bias_add != nullptr && (!HasOneReader(*bias_add) || HasChannelsFirst(*bias_add)))
    return false;
  Shapes& shapes = context.shapes();
  const std::optional<Shape> window = TilingWindow(*conv, shapes);
  if (!window || !IsGlobalPool(mean, shapes) || IsOnePixel(*shapes.Of(mean.input(0)))) return false;

  Rewriter& rewriter = context.rewriter();
  rewriter.SetInput(*conv, 0, WindowAverager(*conv, context).Average(*window));
  ForgetAnnotatedShapes(*conv, rewriter);
  if (bias_add != nullptr) ForgetAnnotatedShapes(*bias_add, rewriter);
  if (mean.BoolAttr("keep_dims") == true) MergeIntoInput(mean, context);
  return true;
}

}  // namespace graphfold
