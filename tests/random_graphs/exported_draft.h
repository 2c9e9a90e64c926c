#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "tests/random_graphs/fusible_draft.h"

namespace graphfold::test {

// The long spellings that exporters and converters leave behind, and what merely looks like them.
class ExportedDraft : public FusibleDraft {
 public:
  using FusibleDraft::FusibleDraft;

  Flow Exported(const Flow& x) {
    if (OneIn(4)) return OneIn(2) ? RowOfAttention(x) : Embedded(x);
    const int64_t choice = Between(0, x.rank() == 4 && !channels_first ? 16 : 7);
    if (choice < 2) return Clutter(x);
    if (choice < 4) return Transposed(x);
    if (choice == 4) return OneIn(4) ? Heads(x) : Attention(x);
    if (choice == 5) return Halves(OneIn(2) ? Tensordot(x) : x);
    if (choice == 6) return OneRow(Activation(Tensordot(x)));
    if (choice == 7) return OneIn(2) ? FeedForward(x) : Tensordot(Activation(Tensordot(x)));
    if (choice == 8) return SplitConvolution(x);
    if (choice < 11) return ParallelBranches(x);
    if (choice == 11) return Repeat(Repeat(x, Between(1, 2)), 2);
    if (choice >= 14) return PooledConvolution(x);
    return choice == 12 ? PixelShuffle(x) : PaddedConvolution(x);
  }

 private:
  std::string Scalar(const char* value) { return Constant(type + "[]{" + value + "}"); }

  // Each of these keeps the shape of x.
  Flow Clutter(const Flow& x) {
    std::string y = x.name;
    const int64_t kind = Between(0, 7);
    if (kind == 0) {
      const std::string clamped = Node(Pick({"Relu", "Relu6"}), {y});
      y = Node(Pick({"Minimum", "Maximum"}), {clamped, Scalar(Pick({"6", "0", "0.5"}))});
    } else if (kind == 1) {
      const std::string factor = Scalar(Pick({"-0.70710678", "-0.70710678", "0.7"}));
      const std::string tail = Node("Erfc", {Node("Mul", {y, factor})});
      y = Node("Mul", {Node("Mul", {Scalar("0.5"), y}), tail});
    } else if (kind == 2) {
      const std::string number =
          OneIn(3) ? Node(Pick({"ZerosLike", "OnesLike"}), {y}) : Scalar(Pick({"0", "1"}));
      const std::string op = Pick({"AddV2", "Mul", "Sub"});
      y = Node("StopGradient", {OneIn(2) ? Node(op, {y, number}) : Node(op, {number, y})});
    } else if (kind == 3) {
      const std::string there = Node("Cast", {y}, Pick({"DstT=f64", "DstT=f32"}));
      y = Node("Cast", {there}, "DstT=" + type);
    } else if (kind == 4) {
      const std::string sizes = Exactly("Shape($0)", y);
      y = Node("Reshape", {Activation({Node("Reshape", {y, Ints({-1})})}).name, sizes});
    } else if (kind == 5) {
      const std::string check = Exactly("Assert($0, $1) T=[$2]", Constant("true"), y, type);
      y = Exactly("Tanh($0, ^$1)", y, check);
    } else if (kind == 6) {
      const std::string k = Floats({x.dims.back()});
      const std::string first = Node("Tanh", {Node("Mul", {y, k})});
      y = Node("AddV2", {first, Node("Tanh", {Node("Mul", {y, OneIn(3) ? Floats({}) : k})})});
    } else {
      const std::string size = SizeOf(Node("Tanh", {y}), 0);
      y = Node("Mul", {y, Node("Cast", {size}, "DstT=" + type)});
    }
    return {y, x.dims};
  }

  std::string SizeOf(const std::string& x, int64_t axis) {
    return Exactly("StridedSlice($0, [$1], [$2], [1]) shrink_axis_mask=1", Exactly("Shape($0)", x),
                   axis, axis + 1);
  }

  Flow Transpose(const Flow& x, const Dims& order) {
    Flow y = {Node("Transpose", {x.name, Ints(order)})};
    for (const int64_t axis : order) y.dims.push_back(x.dims.at(axis));
    return y;
  }

  // Ops that may not mind the layout, between a Transpose and its inverse.
  Flow Transposed(const Flow& x) {
    Dims order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    Dims inverse = order;
    std::rotate(order.begin() + (x.rank() > 2 ? 1 : 0), order.end() - 1, order.end());
    if (OneIn(4)) std::swap(order.front(), order.back());
    for (int64_t axis = 0; axis < x.rank(); ++axis) inverse[order[axis]] = axis;
    const Flow start = Transpose(x, order);
    Flow y = start;
    for (int64_t count = Between(1, 3); count > 0 && y.rank() == x.rank(); --count) {
      const int64_t choice = Between(0, 5);
      if (choice == 0) y = Activation(y);
      if (choice == 1) y = Broadcast(y);
      if (choice == 2) y = Nonlayer(y);
      if (choice == 3) y = Halves(y);
      if (choice == 4) y = SliceOrTile(y);
      if (choice == 5 && y.dims == start.dims) y.name = Node("AddV2", {y.name, start.name});
    }
    if (OneIn(6)) y.name = Node("Reshape", {y.name, Exactly("Shape($0)", y.name)});
    return y.rank() == x.rank() ? Transpose(y, OneIn(6) ? order : inverse) : y;
  }

  // Splits x, scales the parts, and joins them the other way round.
  Flow Halves(const Flow& x) {
    const int64_t axis = OneIn(3) ? Between(1, x.rank() - 1) : x.rank() - 1;
    if (x.dims[axis] % 2 != 0) return x;
    const std::string where = absl::StrCat(axis - (OneIn(2) ? x.rank() : 0));
    const std::string split = Exactly("Split($0, $1) num_split=2", Constant(where), x.name);
    Dims half = x.dims;
    half[axis] /= 2;
    if (OneIn(4)) return {Node("ConcatV2", {split + ":1", split, Constant(where)}), x.dims};
    const Flow first = Broadcast({split, half});
    const Flow second = OneIn(2) ? Activation({split + ":1", half}) : Bias({split + ":1", half});
    return {Node("ConcatV2", {second.name, first.name, Constant(where)}), x.dims};
  }

  Flow Tensordot(const Flow& x) {
    Flow y = x;
    y.dims.back() = OneIn(2) ? x.dims.back() : Between(1, 3);
    const std::string rows = Node("Reshape", {x.name, Ints({-1, x.dims.back()})});
    const std::string product = Node("MatMul", {rows, Floats({x.dims.back(), y.dims.back()})});
    const std::string leading =
        Exactly("StridedSlice($0, [0], [-1], [1])", Exactly("Shape($0)", x.name));
    y.name = Node("Reshape", {product, Exactly("ConcatV2($0, [$1], 0)", leading, y.dims.back())});
    if (y.dims == x.dims && OneIn(2)) y.name = Node("AddV2", {y.name, x.name});
    return OneIn(2) ? Bias(y) : y;
  }

  Flow FeedForward(const Flow& x) {
    Flow hidden = x;
    hidden.dims.back() = Between(1, 4);
    hidden.name = Node("BatchMatMulV2", {x.name, Floats({x.dims.back(), hidden.dims.back()})});
    hidden = OneIn(2) ? Clutter(Bias(hidden)) : Activation(hidden);
    const std::string weights = Floats({hidden.dims.back(), x.dims.back()});
    const Flow y = {Node("BatchMatMulV2", {hidden.name, weights}), x.dims};
    return OneIn(2) ? Bias(y) : y;
  }

  // A dense layer whose last axis is split in two, and one that gets it joined again.
  Flow Heads(const Flow& x) {
    const int64_t width = x.dims.back();
    Flow wide = x;
    wide.dims.back() = 2 * width;
    wide.name = Node("BatchMatMulV2", {x.name, Floats({width, 2 * width})});
    Dims joined = wide.dims;
    joined.front() = -1;
    Dims split = joined;
    split.back() = 2;
    split.push_back(width);
    const std::string heads = Node("Reshape", {(OneIn(2) ? Bias(wide) : wide).name, Ints(split)});
    const std::string rows = Node("Reshape", {Node("Tanh", {heads}), Ints(joined)});
    Flow y = OneIn(4) ? x : wide;
    y.name = Node("BatchMatMulV2", {rows, Floats({2 * width, y.dims.back()})});
    return OneIn(2) ? Bias(y) : y;
  }

  Flow OneRow(Flow x) {
    if (OneIn(2)) x = OneIn(2) ? Normalization(x) : Broadcast(x);
    const int64_t axis = Between(0, x.rank() - 1);
    const int64_t index = OneIn(3) ? -1 : Between(0, x.dims[axis] - 1);
    const bool drops_axis = x.rank() > 2 && !OneIn(3);
    Dims begin(axis + 1, 0);
    begin.back() = index;
    Dims end = begin;
    ++end.back();
    const int64_t bit = int64_t{1} << axis;
    x.name = Node(
        "StridedSlice", {x.name, Ints(begin), Ints(end), Ints(Dims(axis + 1, 1))},
        absl::Substitute("begin_mask=$0 end_mask=$1 shrink_axis_mask=$2", bit - 1,
                         index < 0 && !drops_axis ? 2 * bit - 1 : bit - 1, drops_axis ? bit : 0));
    x.dims[axis] = 1;
    if (drops_axis) x.dims.erase(x.dims.begin() + axis);
    return x;
  }

  Flow Attention(const Flow& x) {
    Flow query = Tensordot(x);
    std::string keys = Node(
        "Tanh",
        {OneIn(4) ? query.name
                  : Node("BatchMatMulV2", {x.name, Floats({x.dims.back(), query.dims.back()})})});
    if (x.rank() == 3 && OneIn(2)) {
      const Dims heads = {2, query.dims.back()};
      const std::string projected =
          Node("Einsum", {x.name, Floats({x.dims[2], 2, heads[1]})}, "equation=\"abc,cde->abde\"");
      query.name = Node("AddV2", {projected, Floats(heads)});
      query.name = Node("Einsum", {query.name, keys}, "equation=\"btnh,bsh->bts\"");
    } else {
      Dims order(x.rank());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order.end()[-2], order.back());
      query.name = Node("BatchMatMulV2", {query.name, Node("Transpose", {keys, Ints(order)})});
    }
    query.dims.back() = x.dims.end()[-2];
    const std::string scores = Node("RealDiv", {query.name, Scalar("4")});
    return {Node("Softmax", {Node("AddV2", {scores, Scalar("0.5")})}), query.dims};
  }

  // Attention with heads of one channel, and then a slice that may take one of its rows.
  Flow RowOfAttention(Flow x) {
    const int64_t width = x.dims.back();
    const int64_t rows = Count(x.dims) / x.dims[0] / width;
    x = {Node("Reshape", {x.name, Ints({-1, rows, width})}), {x.dims[0], rows, width}};
    const auto heads = [&](const Flow& joined) {
      const Flow split = {Node("Reshape", {joined.name, Ints({-1, rows, width, 1})}),
                          {x.dims[0], rows, width, 1}};
      return Transpose(split, {0, 2, 1, 3}).name;
    };
    const std::string queries =
        heads(Bias({Node("BatchMatMulV2", {x.name, Floats({width, width})}), x.dims}));
    const std::string keys = heads(x);
    const std::string scores = Node("BatchMatMulV2", {queries, keys}, "adj_y=true");
    const std::string mask = OneIn(2) ? Floats({OneIn(2) ? rows : 1, rows}) : PaddingMask(x);
    const std::string masked = Node("AddV2", {scores, mask});
    const std::string mixed = Node("BatchMatMulV2", {Node("Softmax", {masked}), keys});
    const std::string joined = Node("Transpose", {mixed, Ints({0, 2, 1, 3})});
    const std::string sizes =
        OneIn(2) ? Ints({-1, rows, width})
                 : Node("Pack", {SizeOf(x.name, 0), Constant("-1"), Constant(absl::StrCat(width))});
    x.name = Node("Reshape", {joined, sizes});
    if (OneIn(3)) return OneRow(x);
    const std::string index = Constant(absl::StrCat(OneIn(3) ? rows - 1 : 0));
    return {Node("GatherV2", {x.name, index, Constant("1")}), {x.dims[0], width}};
  }

  // One number for each sequence. If the batch of x is unknown, this has another unknown size.
  std::string PaddingMask(const Flow& x) {
    const std::string means = Node("Mean", {x.name, Ints({1, 2})});
    const std::string size = Exactly("Abs($0)", Exactly("Shape($0)", means));
    return Node("Reshape", {Exactly("Slice($0, [0], $1)", means, size), Ints({-1, 1, 1, 1})});
  }

  // Adds a dense layer on an embedding. Its ids are ones, which no rounding of x can change.
  Flow Embedded(const Flow& x) {
    const std::string sums = Node("Sum", {x.name, Ints({-1})});
    const std::string ids = Node("Cast", {Node("Equal", {sums, sums})}, "DstT=i32");
    Flow y = x;
    y.dims.back() = 3;
    y.name = Node("GatherV2", {Floats({Between(2, 4), 3}), ids, Constant("0")});
    y = OneIn(2) ? Normalization(y) : Activation(Broadcast(y));
    y = {Node("BatchMatMulV2", {y.name, Floats({3, x.dims.back()})}), x.dims};
    return {Node("AddV2", {x.name, (OneIn(2) ? Bias(y) : y).name}), x.dims};
  }

  Flow PooledConvolution(const Flow& x) {
    const int64_t rows = Between(1, 2);
    const int64_t columns = Between(1, 2);
    const int64_t stride = OneIn(5) ? 1 : rows;
    Flow y = {
        Node("Conv2D", {x.name, Floats({rows, columns, x.dims[3], 2})},
             absl::Substitute("padding=SAME strides=[1,$0,$1,1]", stride, columns)),
        {x.dims[0], (x.dims[1] + stride - 1) / stride, (x.dims[2] + columns - 1) / columns, 2}};
    if (OneIn(2)) y = Bias(y);
    if (OneIn(2)) return {Node("Mean", {y.name, Ints({1, 2})}), {x.dims[0], 2}};
    return {Node("Mean", {y.name, Ints({1, 2})}, "keep_dims=true"), {x.dims[0], 1, 1, 2}};
  }

  Flow SplitConvolution(const Flow& x) {
    const int64_t groups = x.dims[3] % 2 == 0 && OneIn(2) ? 2 : x.dims[3];
    if (groups < 2 || groups > 4) return x;
    const std::string split = Exactly("Split(3, $0) num_split=$1", x.name, groups);
    const Dims filter = {2, 1, x.dims[3] / groups, Between(1, 2)};
    const bool has_biases = OneIn(2);
    std::vector<std::string> parts;
    for (int64_t group = 0; group < groups; ++group) {
      parts.push_back(
          Node("Conv2D", {absl::StrCat(split, ":", group), Floats(filter)}, "padding=SAME"));
      if (has_biases) parts.back() = Node("BiasAdd", {parts.back(), Floats({filter[3]})});
    }
    if (OneIn(6)) std::swap(parts[0], parts[1]);
    parts.push_back(Constant("-1"));
    return {Node("ConcatV2", parts), {x.dims[0], x.dims[1], x.dims[2], groups * filter[3]}};
  }

  Flow ParallelBranches(const Flow& x) {
    const int64_t stride = OneIn(3) ? 2 : 1;
    const int64_t channels = x.dims[3];
    const int64_t depth = channels % 2 == 0 && OneIn(3) ? channels / 2 : channels;
    const bool is_depthwise = OneIn(4);
    const Dims dims = {x.dims[0], (x.dims[1] + stride - 1) / stride,
                       (x.dims[2] + stride - 1) / stride, channels};
    const auto branch = [&](int64_t rows, int64_t columns) {
      const Dims filter =
          is_depthwise ? Dims{rows, columns, channels, 1} : Dims{rows, columns, depth, channels};
      const Flow y = {
          Node(is_depthwise ? "DepthwiseConv2dNative" : "Conv2D", {x.name, Floats(filter)},
               absl::Substitute("padding=SAME strides=[1,$0,$0,1]", stride)),
          dims};
      return OneIn(2) ? SpelledBatchNorm(y).name : y.name;
    };
    const std::string first = branch(Between(2, 3), 3);
    const int64_t rows = Between(1, 3);
    std::string sum = Node("AddV2", {first, branch(rows, Between(1, 2))});
    if (stride == 1 && OneIn(2))
      sum = Node("AddV2", {OneIn(2) ? x.name : SpelledBatchNorm(x).name, sum});
    return {sum, dims};
  }

  // Now and then it tiles the axis, which gives the same shape.
  Flow Repeat(Flow x, int64_t axis) {
    const int64_t added = OneIn(8) ? axis : axis + 1;
    Dims multiples(5, 1);
    multiples[added] = Between(2, 3);
    const std::string tiled = Node(
        "Tile", {Node("ExpandDims", {x.name, Constant(absl::StrCat(added))}), Ints(multiples)});
    std::vector<std::string> sizes;
    for (int64_t i = 0; i < 4; ++i) sizes.push_back(i == axis ? Constant("-1") : SizeOf(x.name, i));
    x.dims[axis] *= multiples[added];
    return {Node("Reshape", {tiled, Node("Pack", sizes)}), x.dims};
  }

  Flow PixelShuffle(const Flow& x) {
    const std::string deep = Node("Conv2D", {x.name, Floats({1, 1, x.dims[3], 8})});
    return {Node("DepthToSpace", {deep}, "block_size=2"),
            {x.dims[0], 2 * x.dims[1], 2 * x.dims[2], 2}};
  }

  Flow PaddedConvolution(const Flow& x) {
    const char* rim = Pick({"[[0,0],[0,1],[0,1],[0,0]]", "[[0,0],[1,0],[0,1],[0,0]]"});
    const std::string padded = Node("Pad", {x.name, Constant(rim)});
    return {Node("Conv2D", {padded, Floats({2, 2, x.dims[3], x.dims[3]})}), x.dims};
  }
};

}  // namespace graphfold::test
