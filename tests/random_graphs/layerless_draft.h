#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/random_graphs/graph_draft.h"

namespace graphfold::test {

// The parts of a random graph that lie between its layers: scalings, and what they may
// or may not cross.
class LayerlessDraft : public GraphDraft {
 public:
  using GraphDraft::GraphDraft;

  // The graph's layout, but now and then the other.
  bool ChannelsFirst() { return channels_first != OneIn(15); }

  static std::string Format(bool first, int64_t rank) {
    if (rank == 5) return first ? "data_format=NCDHW" : "data_format=NDHWC";
    return first ? "data_format=NCHW" : "";
  }

  // A shape that runs along `axis` of `x`.
  Dims Along(const Flow& x, int64_t axis) {
    Dims dims(x.rank() - axis, 1);
    dims[0] = x.dims[axis];
    if (OneIn(4)) dims.insert(dims.begin(), axis, 1);
    return dims;
  }

  int64_t ChannelAxis(const Flow& x) { return x.rank() > 2 && ChannelsFirst() ? 1 : x.rank() - 1; }

  Flow Scalings(Flow x) {
    for (int64_t count = Between(1, 3); count > 0; --count) {
      const int64_t choice = Between(0, 11);
      if (choice < 3 && x.rank() >= 4 && type != "f64") {
        x = FusedBatchNorm(x);
      } else if (choice < 5) {
        x = SpelledBatchNorm(x);
      } else if (choice < 7) {
        const bool first = ChannelsFirst() && x.rank() > 2;
        x.name = Node("BiasAdd", {x.name, Floats({first ? x.dims[1] : x.dims.back()})},
                      Format(first, 4));
      } else if (choice < 8) {
        x.name = Node(Pick({"Neg", "Neg", "Identity", "StopGradient", "Snapshot"}), {x.name});
      } else {
        x = Arithmetic(x);
      }
    }
    return x;
  }

  Flow Arithmetic(Flow x) {
    Dims dims = Along(x, OneIn(5) ? Between(0, x.rank() - 1) : ChannelAxis(x));
    if (OneIn(5)) dims = Dims(Between(0, 2), 1);
    if (OneIn(20)) dims = {x.dims.end()[-2], x.dims.back()};
    // A broadcast that makes the result larger than x.
    if (scope.is_top && x.dims.back() == 1 && OneIn(3)) dims = {x.dims.back() = 3};
    if (scope.is_top && x.rank() < 5 && OneIn(25)) {
      x.dims.insert(x.dims.begin(), 1);
      dims.insert(dims.begin(), x.rank() - dims.size(), 1);
    }
    const std::string op = Pick({"Mul", "Mul", "Mul", "RealDiv", "Add", "AddV2", "Sub"});
    std::string constant = Floats(dims, op == "RealDiv" || OneIn(3) ? "pos" : "rand");
    if (OneIn(12) && dims.size() > 1) {
      Dims repeats(dims.size(), 1);
      if (dims.back() == 1) repeats.back() = x.dims.back();
      if (dims.end()[-2] == 1) repeats.end()[-2] = x.dims.end()[-2];
      constant = Node("Tile", {constant, Ints(repeats)});
    }
    if (op != "RealDiv" && OneIn(2)) return {Node(op, {constant, x.name}), x.dims};
    return {Node(op, {x.name, constant}), x.dims};
  }

  Flow FusedBatchNorm(const Flow& x) {
    const bool first = ChannelsFirst();
    const Dims size = {first ? x.dims[1] : x.dims.back()};
    const bool is_cast = type != "f32" && OneIn(2);
    const std::string in = is_cast ? Node("Cast", {x.name}, "DstT=f32") : x.name;
    const bool is_plain = type == "f32" && x.rank() == 4;
    const std::string op = is_plain && OneIn(2) ? "FusedBatchNorm" : "FusedBatchNormV3";
    const std::vector<std::string> inputs = {
        in, Floats(size, OneIn(2) ? "pos" : "rand", "f32"), Floats(size, "rand", "f32"),
        Floats(size, "rand", "f32"), Floats(size, "pos", "f32")};
    const bool is_training = is_plain && OneIn(15);
    const std::string y = Node(
        op, inputs,
        absl::StrCat(is_training ? "epsilon=1 " : "is_training=false ",
                     !is_training && OneIn(2) ? "epsilon=0.25 " : "", Format(first, x.rank())));
    if (scope.is_top && OneIn(25)) text += "fetch " + NewName() + " = Neg(" + y + ":1)\n";
    return {is_cast ? Node("Cast", {y}, "DstT=" + type) : y, x.dims};
  }

  Flow SpelledBatchNorm(const Flow& x) {
    const Dims dims = Along(x, ChannelAxis(x));
    const std::string variance = Node("AddV2", {Floats(dims, "pos"), Floats({}, "pos")});
    if (OneIn(2)) {
      const std::string centred = Node("Sub", {x.name, Floats(dims)});
      const std::string unit = Node("RealDiv", {centred, Node("Sqrt", {variance})});
      return {Node("Add", {Node("Mul", {Floats(dims), unit}), Floats(dims)}), x.dims};
    }
    std::string scale = Node("Rsqrt", {variance});
    if (!OneIn(3)) scale = Node("Mul", {scale, Floats(dims)});
    const std::string shift = Node("Sub", {Floats(dims), Node("Mul", {Floats(dims), scale})});
    return {Node("AddV2", {Node("Mul", {x.name, scale}), shift}), x.dims};
  }

  Flow Rearrange(Flow x) {
    const int64_t choice = Between(0, 4);
    const auto one = std::find(x.dims.begin(), x.dims.end(), 1);
    if (choice < 2 && one != x.dims.end() && x.rank() > 2) {
      const int64_t axis = one - x.dims.begin() - (OneIn(2) ? x.rank() : 0);
      x.dims.erase(one);
      x.name = Node("Squeeze", {x.name}, "squeeze_dims=" + ListText({axis}));
    } else if (choice == 0 && x.rank() < 5) {
      const int64_t axis = Between(0, x.rank());
      x.dims.insert(x.dims.begin() + axis, 1);
      x.name =
          Node("ExpandDims", {x.name, Constant(absl::StrCat(axis - (OneIn(2) ? x.rank() : 0)))});
    } else if (choice == 2) {
      Dims order(x.rank());
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin() + (OneIn(4) ? 0 : 1), order.begin() + Between(1, x.rank() - 1),
                  order.end());
      const Dims old = x.dims;
      for (size_t i = 0; i < old.size(); ++i) x.dims[i] = old[order[i]];
      x.name = Node("Transpose", {x.name, Ints(order)});
    } else if (choice == 4) {
      x = SliceOrTile(x);
    } else {
      x = Reshape(x);
    }
    return OneIn(4) ? Rearrange(x) : x;
  }

  Flow SliceOrTile(Flow x) {
    const int64_t axis = Between(1, x.rank() - 1);
    const auto list = [&](int64_t elsewhere, int64_t there) {
      Dims values(x.rank(), elsewhere);
      values[axis] = there;
      return Ints(values);
    };
    int64_t& size = x.dims[axis];
    const int64_t choice = Between(0, 2);
    if (choice == 0) {
      const int64_t first = Between(0, size - 1);
      size -= first;
      x.name = Node("Slice", {x.name, list(0, first), list(-1, -1)});
    } else if (choice == 1) {
      const int64_t step = OneIn(2) ? -1 : 2;
      if (step == 2) size = (size + 1) / 2;
      x.name = Node("StridedSlice", {x.name, list(0, 0), list(0, 0), list(1, step)},
                    "begin_mask=31 end_mask=31");
    } else {
      size *= 2;
      x.name = Node("Tile", {x.name, list(1, 2)});
    }
    return x;
  }

  Flow Reshape(Flow x) {
    const int64_t axis = Between(0, x.rank() - 2);
    if (OneIn(3)) {
      std::swap(x.dims[axis], x.dims[axis + 1]);
    } else if (OneIn(2) || x.rank() == 2) {
      x.dims = OneIn(2) ? Dims{x.dims[0], Count(x.dims) / x.dims[0]}
                        : Dims{Count(x.dims) / x.dims.back(), 1, 1, x.dims.back()};
    } else {
      x.dims[axis] *= x.dims[axis + 1];
      x.dims.erase(x.dims.begin() + axis + 1);
    }
    Dims written = x.dims;
    if (!OneIn(3)) written[OneIn(2) ? 0 : Between(0, x.rank() - 1)] = -1;
    return {Node("Reshape", {x.name, Ints(written)}), x.dims};
  }

  // An activation, a pool or a padding.
  Flow Nonlayer(Flow x) {
    if (OneIn(2)) x = Scalings(x);
    const int64_t axis = Between(1, x.rank() - 1);
    const int64_t choice = Between(0, 7);
    if (choice < 2 && x.rank() == 4 && type != "f64") {
      const bool first = ChannelsFirst();
      x.name =
          Node(Pick({"MaxPool", "AvgPool"}), {x.name},
               absl::StrCat("padding=SAME ", first ? "ksize=[1,1,2,2] " : "", Format(first, 4)));
    } else if (choice == 2) {
      std::string rim = "[[0,0]";
      for (int64_t i = 1; i < x.rank(); ++i) rim += i == axis ? ",[1,0]" : ",[0,0]";
      ++x.dims[axis];
      const std::vector<std::string> inputs = {x.name, Constant(rim + "]")};
      x.name = OneIn(2) ? Node("Pad", inputs) : Node("MirrorPad", inputs, "mode=SYMMETRIC");
    } else if (choice == 4 && x.rank() == 4) {
      x.dims[1] *= 2;
      x.name = Node("ResizeNearestNeighbor", {x.name, Ints({x.dims[1], x.dims[2]})});
    } else if (choice == 3) {
      const bool keeps = x.rank() == 2 || OneIn(2);
      x.dims[axis] = 1;
      if (!keeps) x.dims.erase(x.dims.begin() + axis);
      const std::string op = Pick({"Mean", "Mean", "Sum", "Max"});
      x.name = Node(op, {x.name, Ints({axis})}, keeps ? "keep_dims=true" : "");
    } else {
      x.name = Node(Pick({"Relu", "Relu", "Relu6", "LeakyRelu", "Tanh"}), {x.name});
    }
    return x;
  }
};

}  // namespace graphfold::test
