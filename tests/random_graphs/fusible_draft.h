#pragma once

#include <string>
#include <utility>

#include "tests/random_graphs/layerless_draft.h"

namespace graphfold::test {

// The parts of a random graph that TensorFlow fuses into one kernel as it loads them.
class FusibleDraft : public LayerlessDraft {
 public:
  using LayerlessDraft::LayerlessDraft;

  // A bias, as exporters and folds spell it.
  Flow Bias(Flow x) {
    const int64_t axis = ChannelAxis(x);
    if (OneIn(3)) return {Either("AddV2", x.name, Floats(Along(x, axis))), x.dims};
    x.name = Node("BiasAdd", {x.name, Floats({x.dims[axis]})}, Format(axis + 1 < x.rank(), 4));
    return x;
  }

  // Adds or multiplies by a value that is broadcast along any axes. It may vary with x.
  Flow Broadcast(const Flow& x) {
    const std::string op = Pick({"AddV2", "AddV2", "Add", "Sub", "Mul", "Maximum"});
    if (OneIn(4)) return {Either(op, x.name, Mean(x.name, SomeAxes(x))), x.dims};
    Dims dims = x.dims;
    for (int64_t& size : dims) size = OneIn(2) ? 1 : size;
    if (OneIn(3)) dims.erase(dims.begin(), dims.begin() + Between(1, x.rank()));
    return {Either(op, x.name, Floats(dims)), x.dims};
  }

  Flow Activation(const Flow& x) {
    const std::string& in = x.name;
    const int64_t choice = Between(0, 11);
    if (choice == 0) return {Either("Mul", in, Node("Sigmoid", {in})), x.dims};
    if (choice == 1) return {Either("Mul", in, Node("Tanh", {Node("Softplus", {in})})), x.dims};
    if (choice == 2) return {Gelu(in), x.dims};
    if (choice == 3) return {Either("Maximum", in, Scaled(in, Pick({"0.3", "1.5", "-1"}))), x.dims};
    if (choice == 4) return {Node("LeakyRelu", {in}, Pick({"alpha=0.3", "alpha=1.5"})), x.dims};
    if (choice == 5) {
      const std::string ramp = Node("Relu6", {Either("AddV2", in, Number("3"))});
      return {Either("Mul", in, Scaled(ramp, "0.16666667")), x.dims};
    }
    return {Node(Pick({"Relu", "Relu", "Relu6", "Elu", "Tanh", "Sigmoid"}), {in}), x.dims};
  }

  // A layer, instance or group norm: its statistics are those of x, over any axes.
  Flow Normalization(const Flow& x) {
    const Dims axes = SomeAxes(x);
    const std::string mean = Mean(x.name, axes);
    const std::string centre = OneIn(2) ? Node("StopGradient", {mean}) : mean;
    const std::string variance = Mean(Node("SquaredDifference", {x.name, centre}), axes);
    std::string inv = Node("Rsqrt", {Either("AddV2", variance, Number(Pick({"0.25", "0.5"})))});
    const Dims dims = Along(x, OneIn(5) ? Between(0, x.rank() - 1) : ChannelAxis(x));
    if (!OneIn(5)) inv = Either("Mul", inv, Floats(dims));
    const bool has_beta = !OneIn(5);
    std::string offset;
    if (has_beta && OneIn(2)) {
      offset = Node("Sub", {Floats(dims), Either("Mul", mean, inv)});
    } else {
      offset = Either("Mul", Node("Neg", {mean}), inv);
      if (has_beta) offset = Either("AddV2", offset, Floats(dims));
    }
    const std::string op = Pick({"Add", "AddV2"});
    return {Either(op, Either("Mul", x.name, inv), offset), x.dims};
  }

 private:
  // With its operands in either order.
  std::string Either(const std::string& op, std::string a, std::string b) {
    if (OneIn(3)) std::swap(a, b);
    return Node(op, {a, b});
  }

  std::string Number(const std::string& value) { return Constant(type + "[]{" + value + "}"); }

  std::string Scaled(const std::string& x, const std::string& factor) {
    return Either("Mul", x, Number(factor));
  }

  std::string Mean(const std::string& x, const Dims& axes) {
    return Node("Mean", {x, Ints(axes)}, "keep_dims=true");
  }

  // The last axis, those of an image, or any.
  Dims SomeAxes(const Flow& x) {
    if (OneIn(x.rank() > 3 ? 4 : 2)) return {OneIn(2) ? -1 : x.rank() - 1};
    const bool is_image = !OneIn(3);
    const int64_t channels = ChannelAxis(x);
    Dims axes;
    for (int64_t axis = 1; axis < x.rank(); ++axis) {
      if (is_image ? axis != channels : OneIn(2)) axes.push_back(axis);
    }
    return axes.empty() ? Dims{1} : axes;
  }

  std::string Gelu(const std::string& x) {
    const std::string erf = Node("Erf", {Scaled(x, "0.70710678")});
    const std::string gate = Either("AddV2", erf, Number("1"));
    if (OneIn(2)) return Either("Mul", Scaled(gate, "0.5"), x);
    return Either("Mul", Scaled(x, "0.5"), gate);
  }
};

}  // namespace graphfold::test
