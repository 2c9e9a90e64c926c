#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/support/naive_ops.h"

namespace graphfold::test {
namespace {

// How a window slides over an image, in either layout.
class Sliding {
 public:
  Sliding(const OpCall& call, const Dims& image, const Dims& window)
      : image_(image),
        window_(window),
        result_(image),
        strides_(call.Ints("strides")),
        dilations_(call.Ints("dilations", Dims(image.size(), 1))),
        before_(image.size()),
        first_axis_(call.ChannelsFirst() ? 2 : 1) {
    Require(image.size() == window.size() + 2, "the input has the wrong rank");
    for (size_t i = 0; i < window.size(); ++i) {
      const size_t axis = first_axis_ + i;
      const int64_t stride = strides_.at(axis);
      const int64_t span = (window[i] - 1) * dilations_.at(axis) + 1;
      int64_t padding = 0;
      if (call.Text("padding") == "SAME") {
        padding = std::max<int64_t>((image[axis] - 1) / stride * stride + span - image[axis], 0);
        before_[axis] = padding / 2;
      } else if (call.Text("padding") == "EXPLICIT") {
        before_[axis] = call.Ints("explicit_paddings").at(2 * axis);
        padding = before_[axis] + call.Ints("explicit_paddings").at(2 * axis + 1);
      }
      result_[axis] = (image[axis] + padding - span + stride) / stride;
    }
  }

  size_t channel_axis() const { return first_axis_ == 2 ? 1 : image_.size() - 1; }

  Dims ResultDims(int64_t channels) const {
    Dims dims = result_;
    dims[channel_axis()] = channels;
    return dims;
  }

  // Visits each place in the window of result `index` that lies inside the image.
  void ForEachTap(const Dims& index, const std::function<void(Dims tap, Dims pixel)>& visit) const {
    ForEachIndex(window_, [&](const Dims& tap) {
      Dims pixel = index;
      for (size_t i = 0; i < tap.size(); ++i) {
        const size_t axis = first_axis_ + i;
        pixel[axis] = index[axis] * strides_[axis] + tap[i] * dilations_[axis] - before_[axis];
        if (pixel[axis] < 0 || pixel[axis] >= image_[axis]) return;
      }
      visit(tap, pixel);
    });
  }

 private:
  Dims image_;
  Dims window_;
  Dims result_;
  Dims strides_;
  Dims dilations_;
  Dims before_;
  size_t first_axis_;
};

Sliding SlideFilter(const OpCall& call, const Dims& image) {
  Require(call[1].rank() == (call.op.starts_with("Conv3D") ? 5 : 4),
          "the filter has the wrong rank");
  return {call, image, Dims(call[1].dims.begin(), call[1].dims.end() - 2)};
}

// A depthwise convolution is one with a group for each input channel.
Arrays Convolution(const OpCall& call) {
  const Array& x = call[0];
  Array filter = call[1];
  Require(x.type == filter.type, "the operands differ in type");
  const Sliding sliding = SlideFilter(call, x.dims);
  const size_t axis = sliding.channel_axis();
  if (call.op == "DepthwiseConv2dNative") {
    Require(filter.dims[2] == x.dims[axis], "the filter does not fit the input");
    filter.dims = {filter.dims[0], filter.dims[1], 1, filter.dims[2] * filter.dims[3]};
  }
  const int64_t depth = filter.dims.end()[-2];
  const int64_t channels = filter.dims.back();
  Require(x.dims[axis] % depth == 0 && channels % (x.dims[axis] / depth) == 0,
          "the filter does not fit the input");
  const int64_t per_group = channels / (x.dims[axis] / depth);
  return {Generate(x.type, sliding.ResultDims(channels), [&](const Dims& index) {
    double sum = 0;
    sliding.ForEachTap(index, [&](Dims tap, Dims pixel) {
      tap.insert(tap.end(), {0, index[axis]});
      for (int64_t i = 0; i < depth; ++i) {
        tap.end()[-2] = i;
        pixel[axis] = index[axis] / per_group * depth + i;
        sum += x.At(pixel) * filter.At(tap);
      }
    });
    return sum;
  })};
}

// Scatters each input element to where a convolution would have gathered it from.
Arrays TransposedConvolution(const OpCall& call) {
  const Array& filter = call[1];
  const Array& x = call[2];
  Require(x.type == filter.type, "the operands differ in type");
  Array out = Generate(x.type, call[0].Ints(), [](const Dims&) { return 0.0; });
  const Sliding sliding = SlideFilter(call, out.dims);
  const size_t axis = sliding.channel_axis();
  const int64_t depth = filter.dims.end()[-2];
  Require(x.dims == sliding.ResultDims(filter.dims.back()) && out.dims[axis] % depth == 0,
          "the sizes do not fit the input");
  const int64_t per_group = x.dims[axis] / (out.dims[axis] / depth);
  ForEachIndex(x.dims, [&](const Dims& index) {
    sliding.ForEachTap(index, [&](Dims tap, Dims pixel) {
      tap.insert(tap.end(), {0, index[axis]});
      for (int64_t i = 0; i < depth; ++i) {
        tap.end()[-2] = i;
        pixel[axis] = index[axis] / per_group * depth + i;
        out.At(pixel) += x.At(index) * filter.At(tap);
      }
    });
  });
  return {Rounded(out)};
}

Arrays Pool(const OpCall& call) {
  const Dims size = call.Ints("ksize");
  const size_t first = call.ChannelsFirst() ? 2 : 1;
  const Sliding sliding(call, call[0].dims, {size.at(first), size.at(first + 1)});
  const Dims dims = sliding.ResultDims(call[0].dims[sliding.channel_axis()]);
  return {Generate(call[0].type, dims, [&](const Dims& index) {
    double largest = -INFINITY;
    double sum = 0;
    double count = 0;
    sliding.ForEachTap(index, [&](const Dims&, const Dims& pixel) {
      largest = std::max(largest, call[0].At(pixel));
      sum += call[0].At(pixel);
      ++count;
    });
    return call.op == "MaxPool" ? largest : sum / count;
  })};
}

Arrays MatMul(const OpCall& call) {
  const Array& a = call[0];
  const Array& b = call[1];
  Require(a.type == b.type, "the operands differ in type");
  Require(call.op == "MatMul" ? a.rank() == 2 && b.rank() == 2 : a.rank() >= 2 && b.rank() >= 2,
          "an operand is no matrix");
  const bool flip_a = call.Int("transpose_a") + call.Int("adj_x") != 0;
  const bool flip_b = call.Int("transpose_b") + call.Int("adj_y") != 0;
  const int64_t depth = a.dims.end()[flip_a ? -2 : -1];
  Require(depth == b.dims.end()[flip_b ? -1 : -2], "the matrices do not fit");
  Dims dims = BroadcastDims({a.dims.begin(), a.dims.end() - 2}, {b.dims.begin(), b.dims.end() - 2});
  dims.insert(dims.end(), {a.dims.end()[flip_a ? -1 : -2], b.dims.end()[flip_b ? -2 : -1]});
  return {Generate(a.type, dims, [&](const Dims& index) {
    Dims in_a = index;
    Dims in_b = index;
    if (flip_a) in_a.back() = index.end()[-2];
    if (flip_b) in_b.end()[-2] = index.back();
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      in_a.end()[flip_a ? -2 : -1] = in_b.end()[flip_b ? -1 : -2] = k;
      sum += BroadcastAt(a, in_a) * BroadcastAt(b, in_b);
    }
    return sum;
  })};
}

// Sums the products of two inputs over every value of every letter.
Arrays Einsum(const OpCall& call) {
  const std::vector<std::string> terms =
      absl::StrSplit(call.Text("equation"), absl::ByAnyChar(",->"), absl::SkipEmpty());
  // The axes of an ellipsis, which only the first input may have, are named by digits.
  const int64_t unnamed = call[0].rank() + 3 - std::ssize(terms.at(0));
  const auto spelled = [&](size_t term) {
    return absl::StrReplaceAll(terms.at(term),
                               {{"...", std::string("012345678").substr(0, unnamed)}});
  };
  const std::string both = spelled(0) + spelled(1);
  Dims sizes = call[0].dims;
  sizes.insert(sizes.end(), call[1].dims.begin(), call[1].dims.end());
  Require(both.size() == sizes.size(), "an operand has the wrong rank");
  const auto pick = [&](const std::string& letters, const Dims& values) {
    Dims picked;
    for (const char letter : letters) picked.push_back(values.at(both.find(letter)));
    return picked;
  };
  Require(pick(both, sizes) == sizes, "a letter has two sizes");
  Array out = Generate(call[0].type, pick(spelled(2), sizes), [](const Dims&) { return 0.0; });
  Dims distinct = sizes;
  for (size_t i = 0; i < both.size(); ++i) distinct[i] = both.find(both[i]) == i ? sizes[i] : 1;
  const std::array letters = {spelled(0), spelled(1), spelled(2)};
  ForEachIndex(distinct, [&](const Dims& index) {
    out.At(pick(letters[2], index)) +=
        call[0].At(pick(letters[0], index)) * call[1].At(pick(letters[1], index));
  });
  return {Rounded(out)};
}

size_t ChannelAxis(const OpCall& call) { return call.ChannelsFirst() ? 1 : call[0].rank() - 1; }

const std::vector<double>& PerChannel(const OpCall& call, size_t input) {
  Require(call[input].dims == Dims{call[0].dims.at(ChannelAxis(call))},
          "a parameter is no vector of one value per channel");
  return call[input].values;
}

Arrays BiasAdd(const OpCall& call) {
  Require(call[0].rank() >= (call.ChannelsFirst() ? 3 : 2) && call[0].type == call[1].type,
          "the bias does not fit the input");
  const std::vector<double>& bias = PerChannel(call, 1);
  const size_t axis = ChannelAxis(call);
  return {Generate(call[0].type, call[0].dims,
                   [&](const Dims& index) { return call[0].At(index) + bias[index[axis]]; })};
}

struct Normalization {
  std::vector<double> gamma;
  std::vector<double> beta;
  std::vector<double> mean;
  std::vector<double> variance;
  double epsilon;
};

Array Normalize(const OpCall& call, const Normalization& n) {
  Require(call[0].rank() == std::ssize(call.Text("data_format", "NHWC")),
          "the input has the wrong rank");
  const size_t axis = ChannelAxis(call);
  return Generate(call[0].type, call[0].dims, [&](const Dims& index) {
    const int64_t c = index[axis];
    return (call[0].At(index) - n.mean[c]) / std::sqrt(n.variance[c] + n.epsilon) * n.gamma[c] +
           n.beta[c];
  });
}

Arrays FusedBatchNorm(const OpCall& call) {
  const Array& x = call[0];
  Normalization n{PerChannel(call, 1), PerChannel(call, 2), {}, {}, call.Number("epsilon", 1e-4F)};
  if (call.Int("is_training", 1) == 0) {
    n.mean = PerChannel(call, 3);
    n.variance = PerChannel(call, 4);
    return {Normalize(call, n), call[3], call[4]};
  }
  const size_t axis = ChannelAxis(call);
  const double count = static_cast<double>(x.values.size()) / static_cast<double>(x.dims[axis]);
  n.mean = n.variance = std::vector<double>(x.dims[axis]);
  ForEachIndex(x.dims, [&](const Dims& i) { n.mean[i[axis]] += x.At(i) / count; });
  ForEachIndex(x.dims, [&](const Dims& i) {
    n.variance[i[axis]] += std::pow(x.At(i) - n.mean[i[axis]], 2) / count;
  });
  Array unbiased{call[1].type, call[1].dims, n.variance};
  for (double& value : unbiased.values) value *= count / std::max(count - 1, 1.0);
  return {Normalize(call, n), Rounded({call[1].type, call[1].dims, n.mean}), Rounded(unbiased)};
}

Arrays LegacyBatchNorm(const OpCall& call) {
  Normalization n{PerChannel(call, 4), PerChannel(call, 3), PerChannel(call, 1),
                  PerChannel(call, 2), call.numbers.at("variance_epsilon").at(0)};
  if (call.Int("scale_after_normalization") == 0) std::ranges::fill(n.gamma, 1.0);
  return {Normalize(call, n)};
}

}  // namespace

void AddLayerOps(OpTable& table) {
  table["Conv2D"] = table["Conv3D"] = table["DepthwiseConv2dNative"] = Convolution;
  table["Conv2DBackpropInput"] = table["Conv3DBackpropInputV2"] = TransposedConvolution;
  table["MaxPool"] = table["AvgPool"] = Pool;
  table["MatMul"] = table["BatchMatMul"] = table["BatchMatMulV2"] = MatMul;
  table["Einsum"] = Einsum;
  table["BiasAdd"] = table["BiasAddV1"] = BiasAdd;
  table["FusedBatchNorm"] = table["FusedBatchNormV2"] = table["FusedBatchNormV3"] = FusedBatchNorm;
  table["BatchNormWithGlobalNormalization"] = LegacyBatchNorm;
}

}  // namespace graphfold::test
