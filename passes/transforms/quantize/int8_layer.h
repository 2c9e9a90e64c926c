#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "passes/kernels/steps.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/quantize/channel_weights.h"

namespace graphfold {

// How a value is held in 8 bits: as 0 to 255 steps from an origin, or as -128 to 127 steps from 0.
struct Int8Format {
  DType dtype() const { return is_signed ? DType::kQint8 : DType::kQuint8; }
  float step() const { return limit / (is_signed ? 127.0F : 255.0F); }
  Grid grid() const { return {origin, step(), is_signed ? Interval{-128, 127} : Interval{0, 255}}; }

  bool operator==(const Int8Format&) const = default;

  bool is_signed = false;
  // What the largest number of steps amounts to.
  float limit = 0;
  float origin = 0;
};

// Float nodes whose work one of TensorFlow's int8 ops can do:
//
//   [Pad] => convolution or MatMul => [BiasAdd] => [Add] => [Relu or Relu6], or a pool alone.
struct Int8Layer {
  bool is_pool() const { return !weights.has_value(); }
  Value output() const { return last->output(); }

  // The convolution, MatMul or pool.
  const Node* node = nullptr;
  const Node* bias_add = nullptr;
  const Node* sum = nullptr;
  const Node* last = nullptr;
  // The data before any Pad, and the other operand of the sum.
  Value input;
  Value summand;
  // What the activation clips to; 0 if there is none.
  float ceiling = 0;
  // Empty, or the zeros before and after each axis.
  Ints padding;
  std::optional<Tensor> weights;
  // One for each output channel.
  std::vector<double> bias;

  Int8Format input_format;
  Int8Format output_format;
  // Its origin is the lowest summand, since TensorFlow's sum with a signed one loses a bit.
  Int8Format summand_format;
  // The multiply-adds, and the sizes of the input and the output, for one sample.
  double products = 0;
  double input_size = 0;
  double output_size = 0;

  std::optional<ChannelWeights> rounded;
  // Added to the bias, this takes away what rounding the input and the weights adds on average.
  std::vector<float> bias_correction;
};

// The nodes of the layer that `node` is the heart of, with its weights and bias; or why no int8 op
// can compute it. It takes a sum if `may_take_sum` agrees.
OrRefusal<Int8Layer> MatchInt8Layer(const Node& node,
                                    absl::FunctionRef<bool(const Int8Layer&)> may_take_sum,
                                    PassContext& context);

}  // namespace graphfold
