#include "tests/random_graphs/random_graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/random_graphs/graph_draft.h"

// Where two calls draw random numbers, they stand in separate statements or in a braced
// list, whose order the language fixes.
namespace graphfold::test {
namespace {

class Generator : GraphDraft {
 public:
  using GraphDraft::GraphDraft;

  std::string Generate() {
    Flow x = Input();
    const bool is_coarse = type == "f16" || type == "bf16";
    for (int64_t steps = Between(2, is_coarse ? 3 : 7); steps > 0; --steps) {
      earlier_.push_back(x);
      x = Step(x);
    }
    const std::string op = Pick({"Identity", "Neg", "Relu"});
    if (OneIn(3)) return functions_ + text + "fetch y = " + op + "(" + x.name + ")\n";
    const size_t last_line = text.rfind('\n', text.size() - 2) + 1;
    if (text[last_line] == 'n') return functions_ + text.insert(last_line, "fetch ");
    return functions_ + text + "fetch y = Identity(" + x.name + ")\n";
  }

 private:
  Flow Input() {
    Flow x{"x", {2}};
    const int64_t rank = OneIn(3) ? Between(2, 5) : 4;
    const bool is_cube = OneIn(2);
    while (x.rank() < rank) x.dims.push_back(is_cube ? 2 : Between(rank == 5 ? 1 : 2, 4));
    std::string declared = ListText(x.dims);
    if (OneIn(2)) declared[1] = '?';
    if (OneIn(6)) declared[3] = '?';
    if (OneIn(10)) declared = "[*]";
    text += absl::Substitute("feed x = Placeholder() $0$1 sample=$0$2{rand}\n", type, declared,
                             ListText(x.dims));
    return x;
  }

  Flow Step(const Flow& x) {
    if (Count(x.dims) > 200) return Scalings(x);
    const int64_t choice = Between(0, 19);
    if (choice < 6) return Scalings(Passage(Layer(x)));
    if (choice < 7) return Scalings(Sum(x));
    if (choice < 9) return Layer(Passage(Scalings(x)));
    if (choice < 10) return Scalings(Rearrange(Scalings(x)));
    if (choice < 12) return Scalings(Concat(x));
    if (choice < 14) return OneIn(2) ? Scalings(Nonlayer(x)) : Nonlayer(x);
    if (choice < 15) return Scalings(x.rank() == 4 && !channels_first ? Atrous(x) : Dense(x));
    if (choice < 16) return Scalings(Dense(x));
    if (choice < 17) return Residual(x);
    if (choice < 18) return OneIn(4) ? Loop(x) : Branches(x);
    return choice < 19 ? Call(x) : Scalings(x);
  }

  // What stands between a layer and a scaling, if anything.
  Flow Passage(const Flow& x) {
    if (OneIn(2)) return x;
    return OneIn(2) ? Rearrange(x) : Nonlayer(x);
  }

  // Of two layers, one of which may be broadcast along the channels.
  Flow Sum(const Flow& x) {
    if (x.rank() != 4) return Residual(x);
    const std::string full = Convolution(x, /*keep_shape=*/true).name;
    const std::string other =
        OneIn(2) ? Block(x) : Node("Conv2D", {x.name, Floats({1, 1, x.dims[3], 1})});
    return {Node("AddV2", OneIn(2) ? std::vector{full, other} : std::vector{other, full}), x.dims};
  }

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

  Flow Layer(const Flow& x) { return x.rank() < 4 || OneIn(10) ? MatMul(x) : Convolution(x); }

  Flow Convolution(const Flow& x, bool keep_shape = false) {
    const bool first = ChannelsFirst();
    const int64_t axis = first ? 1 : x.rank() - 1;
    const bool is_2d = x.rank() == 4;
    const std::string kind = keep_shape ? "plain" : Pick({"plain", "plain", "split", "transposed"});
    const bool is_same = keep_shape || OneIn(2);
    const int64_t stride = !keep_shape && OneIn(4) ? 2 : 1;
    Flow y = x;
    Dims filter;
    Dims strides(x.rank(), 1);
    for (int64_t i = 1; i < x.rank(); ++i) {
      if (i == axis) continue;
      filter.push_back(Between(1, std::min<int64_t>(x.dims[i], 2)));
      strides[i] = stride;
      const int64_t rim = is_same ? 0 : filter.back() - 1;
      y.dims[i] =
          kind == "transposed" ? x.dims[i] * stride + rim : (x.dims[i] - rim + stride - 1) / stride;
    }
    const std::string attributes =
        absl::StrCat("strides=", ListText(strides), " padding=", is_same ? "SAME " : "VALID ",
                     Format(first, x.rank()));
    const int64_t in = x.dims[axis];
    const int64_t out = y.dims[axis] = keep_shape || OneIn(2) ? in : Between(1, 4);
    std::string op = is_2d ? "Conv2D" : "Conv3D";
    if (kind == "transposed") {
      filter.insert(filter.end(), {out, in});
      op += is_2d ? "BackpropInput" : "BackpropInputV2";
      return {Node(op, {Ints(y.dims), Floats(filter), x.name}, attributes), y.dims};
    }
    if (kind == "split" && is_2d && in % 2 == 0 && out % 2 == 0) {
      filter.insert(filter.end(), {in / 2, out});
    } else if (kind == "split" && is_2d) {
      op = "DepthwiseConv2dNative";
      filter.insert(filter.end(), {in, Between(1, 2)});
      y.dims[axis] = in * filter.back();
    } else {
      filter.insert(filter.end(), {in, out});
    }
    return {Node(op, {x.name, Floats(filter)}, attributes), y.dims};
  }

  // Either operand may be the constant, and either may be transposed.
  Flow MatMul(const Flow& x) {
    const bool is_plain = x.rank() == 2 && !OneIn(5);
    const bool x_is_left = !OneIn(6);
    const bool flip_x = OneIn(6);
    const bool flip_w = OneIn(3);
    Dims dims = x.dims;
    if (flip_x) std::swap(dims.end()[-2], dims.back());
    int64_t& size = dims.end()[x_is_left ? -1 : -2];
    Dims weights = {size, OneIn(2) ? size : Between(1, 4)};
    size = weights[1];
    if (flip_w == x_is_left) std::swap(weights[0], weights[1]);
    if (x.rank() > 2 && OneIn(3)) weights.insert(weights.begin(), dims.end()[-3]);
    const std::string w = Floats(weights);
    const std::string attributes =
        absl::Substitute(is_plain ? "transpose_a=$0 transpose_b=$1" : "adj_x=$0 adj_y=$1",
                         x_is_left ? flip_x : flip_w, x_is_left ? flip_w : flip_x);
    return {Node(is_plain ? "MatMul" : "BatchMatMulV2",
                 {x_is_left ? x.name : w, x_is_left ? w : x.name}, attributes),
            dims};
  }

  // As Keras applies a matrix to a tensor of any rank.
  Flow Dense(const Flow& x) {
    Flow y = x;
    y.dims.back() = Between(2, 3);
    const std::string rows = Node("Reshape", {x.name, Ints({-1, x.dims.back()})});
    const std::string product = Node("MatMul", {rows, Floats({x.dims.back(), y.dims.back()})});
    const std::string leading =
        Exactly("StridedSlice($0, [0], [-1], [1])", Exactly("Shape($0)", x.name));
    const std::string shape = Exactly("ConcatV2($0, [$1], 0)", leading, y.dims.back());
    return {Node("Reshape", {product, shape}), y.dims};
  }

  Flow Atrous(const Flow& x) {
    const Dims& d = x.dims;
    const std::string rim = absl::Substitute("[[0,$0],[0,$1]]", d[1] % 2, d[2] % 2);
    const std::string spread = Node("SpaceToBatchND", {x.name, Ints({2, 2}), Constant(rim)});
    const Flow tiles = {spread, {d[0] * 4, (d[1] + 1) / 2, (d[2] + 1) / 2, d[3]}};
    const Flow y = OneIn(2) ? Convolution(tiles, /*keep_shape=*/true)
                            : Flow{Node("Conv2D", {spread, Floats({1, 1, d[3], d[3]})})};
    return {Node("BatchToSpaceND", {y.name, Ints({2, 2}), Constant(rim)}), d};
  }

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
    const std::string constant = Floats(dims, op == "RealDiv" || OneIn(3) ? "pos" : "rand");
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
    const int64_t choice = Between(0, 3);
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
    } else {
      x = Reshape(x);
    }
    return OneIn(4) ? Rearrange(x) : x;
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

  // Of layers on one input; the same part may come twice.
  Flow Concat(const Flow& x) {
    Flow whole = Layer(x);
    const int64_t axis = OneIn(3) ? Between(0, x.rank() - 1) : ChannelAxis(x);
    std::vector<std::string> parts = {whole.name};
    const Flow first = whole;
    for (int tries = 0; tries < 6 && parts.size() < 3; ++tries) {
      const auto saved = std::pair(text, scope);
      Flow part = OneIn(15) ? first : Layer(x);
      if (OneIn(4)) part = Scalings(part);
      Dims fitting = whole.dims;
      if (part.rank() == whole.rank()) fitting[axis] = part.dims[axis];
      if (part.dims == fitting) {
        parts.push_back(part.name);
        whole.dims[axis] += part.dims[axis];
      } else {
        std::tie(text, scope) = saved;
      }
    }
    if (parts.size() == 1) return whole;
    const bool is_old = OneIn(4);
    const std::string where = Constant(absl::StrCat(axis - (OneIn(2) ? x.rank() : 0)));
    parts.insert(is_old ? parts.begin() : parts.end(), where);
    return {Node(is_old ? "Concat" : "ConcatV2", parts), whole.dims};
  }

  Flow Residual(const Flow& x) {
    Flow other = x;
    for (const Flow& candidate : earlier_) {
      if (candidate.dims == x.dims && OneIn(2)) other = candidate;
    }
    const std::string block = Block(x);
    return {Node(Pick({"AddV2", "AddV2", "Sub", "Maximum"}), {other.name, block}), x.dims};
  }

  // Nodes that keep the shape of x, in a scope of their own.
  std::string Block(Flow x, const std::string& pivot = "") {
    const Scope outer = std::exchange(scope, {.is_top = false, .pivot = pivot});
    if (x.rank() >= 4 && !OneIn(3)) x = Convolution(x, /*keep_shape=*/true);
    x = Scalings(x);
    scope = outer;
    return x.name;
  }

  std::string Condition() {
    const std::string value = Pick({"true", "false"});
    if (OneIn(2)) return Exactly(OneIn(2) ? "Const($0)" : "LogicalNot($0)", value);
    if (OneIn(2)) return Exactly("PlaceholderWithDefault($0) shape=shape[]", value);
    text += "feed ";
    return Exactly("Placeholder() bool[]");
  }

  Flow Branches(const Flow& x) {
    const std::string condition = Condition();
    if (OneIn(4)) {
      const std::vector<std::string> inputs = {condition, Block(x), Block(x)};
      return {Node(Pick({"Select", "SelectV2"}), inputs), x.dims};
    }
    const std::string pivots = Exactly("Switch($0, $0)", condition);
    const std::string data = Exactly("Switch($0, $1)", x.name, condition);
    std::vector<std::string> sides;
    for (const char* port : {":0", ":1"}) {
      const std::string pivot = Exactly("Identity($0$1)", pivots, port);
      // A side may be dead through its data, its constants or both.
      const int64_t way = Between(0, 2);
      const std::string in =
          way == 0 ? Exactly("Mul($0, $1)", x.name, Exactly("Const($0[]{1}, ^$1)", type, pivot))
                   : data + port;
      sides.push_back(Block({in, x.dims}, way == 1 ? "" : pivot));
    }
    return {Exactly("Merge($0, $1)", sides[0], sides[1]), x.dims};
  }

  Flow Loop(const Flow& x) {
    const std::string loop = NewName();
    text += absl::Substitute(R"(
        $0/i = Enter(0) frame_name=$0; $0/count = Merge($0/i, $0/next_count)
        $0/x = Enter($1) frame_name=$0; $0/value = Merge($0/x, $0/next_value)
        $0/limit = Enter(2) frame_name=$0 is_constant=true
        $0/less = Less($0/count, $0/limit); $0/go = LoopCond($0/less)
        $0/counts = Switch($0/count, $0/go); $0/pivot = Identity($0/counts:1)
        $0/one = Const(1, ^$0/pivot); $0/sum = Add($0/pivot, $0/one)
        $0/next_count = NextIteration($0/sum); $0/values = Switch($0/value, $0/go)
        )",
                             loop, x.name);
    const std::string body = Block({loop + "/values:1", x.dims}, loop + "/pivot");
    text += absl::Substitute("$0/next_value = NextIteration($1)\n", loop, body);
    return {Exactly("Exit($0/values)", loop), x.dims};
  }

  std::string Function(const Dims& dims, int depth = 0) {
    const std::string inner = depth < 2 && OneIn(4) ? Function(dims, depth + 1) : "";
    const std::string outside = std::exchange(text, "");
    const std::string in = inner.empty() ? "a" : Exactly("PartitionedCall(a) f=&$0", inner);
    const std::string result = Block({in, dims});
    std::string name = "function_" + NewName();
    functions_ += absl::Substitute("function $0(a: $1) -> ($2) {\n$3}\n", name, type, result, text);
    text = outside;
    return name;
  }

  Flow Call(const Flow& x) {
    const std::string f = Function(x.dims);
    if (OneIn(2)) {
      const std::string op = Pick({"PartitionedCall", "StatefulPartitionedCall"});
      return {OneIn(3) ? Node(f, {x.name}) : Node(op, {x.name}, "f=&" + f), x.dims};
    }
    const std::string branches = "then_branch=&" + f + " else_branch=&" + Function(x.dims);
    const std::string op = Pick({"If", "StatelessIf"});
    return {Node(op, {Condition(), x.name}, branches), x.dims};
  }

  std::string functions_;
  std::vector<Flow> earlier_;
};

}  // namespace

std::string RandomGraph(uint32_t seed) { return Generator(seed).Generate(); }

}  // namespace graphfold::test
