#include "passes/ops/norm_runs.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "passes/ops/floats.h"

namespace graphfold::run {
namespace {

// For x <= 0, to ten digits. The library's exp() gives other bits on other CPUs.
// With x = n * ln(2) + r, it is 2^n times a short series in r.
double ExpOfNegative(double x) {
  constexpr double kLn2 = 0.6931471805599453;
  constexpr double kLowest = -700;
  if (!(x > kLowest)) return std::isnan(x) ? x : 0;
  const auto n = static_cast<int64_t>(x * (1 / kLn2) - 0.5);
  const double r = x - static_cast<double>(n) * kLn2;
  double series = 1.0 / 40320;
  for (const double term : {1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1.0, 1.0})
    series = series * r + term;
  return series * std::bit_cast<double>((n + 1023) << 52);
}

// A tensor seen as [outer, channels, inner].
struct Channels {
  Channels(const Tensor& tensor, int axis)
      : size(tensor.size()), count(tensor.shape()[axis]), inner(StridesOf(tensor.shape())[axis]) {}

  // Calls `visit(offset, channel)` for each element, in order.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (int64_t at = 0; at < size;) {
      for (int64_t channel = 0; channel < count; ++channel) {
        for (const int64_t end = at + inner; at < end; ++at) visit(at, channel);
      }
    }
  }

  int64_t size;
  int64_t count;
  int64_t inner;
};

struct Moments {
  std::vector<double> means;
  std::vector<double> variances;
};

Moments MomentsOf(const Tensor& x, const Channels& channels) {
  const double share = static_cast<double>(channels.count) / static_cast<double>(channels.size);
  Moments moments = {std::vector<double>(channels.count), std::vector<double>(channels.count)};
  channels.ForEach([&](int64_t at, int64_t c) { moments.means[c] += x.Get<float>(at) * share; });
  channels.ForEach([&](int64_t at, int64_t c) {
    const double deviation = x.Get<float>(at) - moments.means[c];
    moments.variances[c] += deviation * deviation * share;
  });
  return moments;
}

// The levels that a fake quantizer rounds to, shifted so that zero is one of them.
struct Grid {
  Grid(float min, float max, float first_level, float last_level)
      : step((max - min) / (last_level - first_level)),
        levels_per_unit((last_level - first_level) / (max - min)) {
    const float zero = std::round(std::clamp(first_level - min / step, first_level, last_level));
    lowest = (first_level - zero) * step;
    highest = (last_level - zero) * step;
  }

  float Round(float x) const {
    if (step == 0) return 0;
    const float above = std::min(std::max(x, lowest), highest) - lowest;
    return std::floor(above * levels_per_unit + 0.5F) * step + lowest;
  }

  float step;
  float levels_per_unit;
  float lowest;
  float highest;
};

bool AreFloats(absl::Span<const Tensor> tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& t) { return t.dtype() == DType::kFloat; });
}

}  // namespace

Tensors Softmax(const Evaluation& op) {
  const std::optional<Tensor> x = AlignedFloats(op.inputs[0], op.resources.budget);
  if (!x || x->rank() == 0) return {};
  const int64_t length = x->shape().back();
  const bool is_log = op.node().op() == Op::kLogSoftmax;
  return MakeFloats(op, x->shape(), [&](float* out) {
    const float* end = FloatsIn(*x) + x->size();
    for (const float* row = FloatsIn(*x); row < end; row += length, out += length) {
      const double largest = *std::max_element(row, row + length);
      double total = 0;
      for (int64_t i = 0; i < length; ++i) {
        const double term = ExpOfNegative(row[i] - largest);
        out[i] = static_cast<float>(term);
        total += term;
      }
      const auto log_total = static_cast<double>(is_log ? logl(total) : 0);
      for (int64_t i = 0; i < length; ++i)
        out[i] = static_cast<float>(is_log ? row[i] - largest - log_total : out[i] / total);
    }
  });
}

Tensors BatchNorm(const Evaluation& op) {
  const Node& node = op.node();
  const Tensor& x = op.inputs[0];
  if (!AreFloats(op.inputs) || x.rank() < 2 || x.size() == 0) return {};
  const bool is_legacy = node.op() == Op::kBatchNormWithGlobalNormalization;
  const bool is_training = node.BoolAttr("is_training") == true;
  const Tensor& gamma = op.inputs[is_legacy ? 4 : 1];
  const Tensor& beta = op.inputs[is_legacy ? 3 : 2];
  const Tensor& mean = op.inputs[is_legacy ? 1 : 3];
  const Tensor& variance = op.inputs[is_legacy ? 2 : 4];
  const Channels channels(x, HasChannelsFirst(node) ? 1 : x.rank() - 1);
  const auto fits = [&](const Tensor& vector) { return vector.size() == channels.count; };
  if (!std::ranges::all_of(op.inputs.subspan(1, is_training ? 2 : 4), fits)) return {};
  const Moments moments =
      is_training ? MomentsOf(x, channels) : Moments{*mean.Doubles(), *variance.Doubles()};
  const double epsilon = node.FloatAttr(is_legacy ? "variance_epsilon" : "epsilon").value_or(0);
  const bool scales = node.BoolAttr("scale_after_normalization") != false;
  std::vector<double> factors(channels.count);
  for (int64_t c = 0; c < channels.count; ++c)
    factors[c] = (scales ? gamma.DoubleAt(c) : 1) / std::sqrt(moments.variances[c] + epsilon);
  // A node that reads the statistics, which are the later outputs, is refused.
  return MakeFloats(op, x.shape(), [&](float* out) {
    channels.ForEach([&](int64_t at, int64_t c) {
      const double centered = x.Get<float>(at) - moments.means[c];
      out[at] = static_cast<float>(centered * factors[c] + beta.Get<float>(c));
    });
  });
}

Tensors NormalizeLocalResponse(const Evaluation& op) {
  const Tensor& x = op.inputs[0];
  const int64_t radius = op.node().IntAttr("depth_radius").value_or(-1);
  if (x.dtype() != DType::kFloat || x.rank() != 4 || radius < 0) return {};
  const double bias = op.node().FloatAttr("bias").value_or(0);
  const double alpha = op.node().FloatAttr("alpha").value_or(0);
  const double beta = op.node().FloatAttr("beta").value_or(0);
  const int64_t depth = x.shape().back();
  return MakeFloats(op, x.shape(), [&](float* out) {
    for (int64_t at = 0; at < x.size() && op.resources.cancellation.Check().ok(); ++at) {
      const int64_t last = at + std::min(radius, depth - 1 - at % depth);
      double squares = 0;
      for (int64_t i = at - std::min(radius, at % depth); i <= last; ++i)
        squares += double{x.Get<float>(i)} * x.Get<float>(i);
      out[at] = static_cast<float>(x.Get<float>(at) * expl(-beta * logl(bias + alpha * squares)));
    }
  });
}

Tensors FakeQuantize(const Evaluation& op) {
  const Node& node = op.node();
  const Tensor& x = op.inputs[0];
  const int64_t bits = node.IntAttr("num_bits").value_or(0);
  if (!AreFloats(op.inputs) || bits < 2 || bits > 16) return {};
  const float first_level = node.BoolAttr("narrow_range") == true ? 1 : 0;
  const auto last_level = static_cast<float>((1 << bits) - 1);
  std::vector<Grid> grids;
  if (node.op() == Op::kFakeQuantWithMinMaxArgs) {
    grids.emplace_back(node.FloatAttr("min").value_or(0), node.FloatAttr("max").value_or(0),
                       first_level, last_level);
  } else {
    const bool is_per_channel = node.op() == Op::kFakeQuantWithMinMaxVarsPerChannel;
    const int64_t count = is_per_channel && x.rank() > 0 ? x.shape().back() : 1;
    if (op.inputs[1].size() != count || op.inputs[2].size() != count) return {};
    for (int64_t c = 0; c < count; ++c) {
      grids.emplace_back(op.inputs[1].Get<float>(c), op.inputs[2].Get<float>(c), first_level,
                         last_level);
    }
  }
  return MakeFloats(op, x.shape(), [&](float* out) {
    for (int64_t at = 0; at < x.size();) {
      for (const Grid& grid : grids) {
        out[at] = grid.Round(x.Get<float>(at));
        ++at;
      }
    }
  });
}

}  // namespace graphfold::run
