#include "tests/random_graphs/random_graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/random_graphs/exported_draft.h"

// Where two calls draw random numbers, they stand in separate statements or in a braced
// list, whose order the language fixes.
namespace graphfold::test {
namespace {

class Generator : ExportedDraft {
 public:
  using ExportedDraft::ExportedDraft;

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
    if (OneIn(5)) return OneIn(2) ? Exported(x) : Scalings(Exported(Scalings(x)));
    if (OneIn(3)) return Fusible(x);
    const int64_t choice = Between(0, 19);
    if (choice < 6) return Scalings(Passage(Layer(x)));
    if (choice < 7) return Scalings(OneIn(3) ? Stack(x) : Sum(x));
    if (choice < 9) return Layer(Passage(Scalings(x)));
    if (choice < 10) return Scalings(Rearrange(Scalings(x)));
    if (choice < 12) return Scalings(Concat(x));
    if (choice < 14) return OneIn(2) ? Scalings(Nonlayer(x)) : Nonlayer(x);
    if (choice < 15) return Scalings(x.rank() == 4 && !channels_first ? Atrous(x) : Dense(x));
    if (choice < 16) return Scalings(Dense(x));
    if (choice < 17) return Residual(x);
    if (choice < 18) return OneIn(4) ? Loop(x) : Branches(x);
    if (choice < 19) return OneIn(2) ? Call(x) : CallWithArguments(x);
    return Scalings(x);
  }

  // What TensorFlow fuses, or does once a fold has tidied it.
  Flow Fusible(const Flow& x) {
    const bool is_normalization = OneIn(4);
    Flow y = is_normalization ? Normalization(x) : Layer(x);
    if (!is_normalization) y = OneIn(2) ? Bias(y) : Scalings(y);
    if (y.dims == x.dims && OneIn(2)) y.name = Node("AddV2", {y.name, x.name});
    if (OneIn(3)) y = Broadcast(y);
    return OneIn(3) ? y : Activation(y);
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
    if (OneIn(5)) return {Node("AddN", {full, Block(x), Block(x)}), x.dims};
    return {Node("AddV2", OneIn(2) ? std::vector{full, other} : std::vector{other, full}), x.dims};
  }

  Flow Stack(const Flow& x) {
    if (x.rank() != 4) return x;
    Flow y = x;
    const int64_t axis = Between(0, 4);
    y.dims.insert(y.dims.begin() + axis, 2);
    const std::vector<std::string> parts = {Block(x), Block(x)};
    y.name = Node("Pack", parts, absl::StrCat("axis=", axis - (OneIn(2) ? 5 : 0)));
    return y;
  }

  Flow Layer(const Flow& x) { return x.rank() < 4 || OneIn(10) ? MatMul(x) : Convolution(x); }

  struct Window {
    Dims sizes;
    std::string attributes;
    // Its channels are still those of the input.
    Flow result;
  };

  Window Slide(const Flow& x, int64_t channel_axis, bool is_transposed, bool keep_shape) {
    const bool is_plain_2d = x.rank() == 4 && !is_transposed;
    const std::string padding =
        keep_shape ? "SAME" : Pick({"SAME", "VALID", is_plain_2d ? "EXPLICIT" : "VALID"});
    const int64_t stride = !keep_shape && OneIn(4) ? 2 : 1;
    const bool is_dilated = is_plain_2d && stride == 1 && padding == "SAME" && OneIn(6);
    Window window{.result = x};
    Dims strides(x.rank(), 1);
    Dims dilations(x.rank(), 1);
    Dims paddings(2 * x.rank(), 0);
    for (int64_t i = 1; i < x.rank(); ++i) {
      if (i == channel_axis) continue;
      window.sizes.push_back(Between(1, std::min<int64_t>(x.dims[i], 2)));
      strides[i] = stride;
      dilations[i] = 2;
      int64_t rim = padding == "SAME" ? 0 : window.sizes.back() - 1;
      for (const int64_t side : {2 * i, 2 * i + 1}) {
        paddings[side] = padding == "EXPLICIT" ? Between(0, 1) : 0;
        rim -= paddings[side];
      }
      window.result.dims[i] =
          is_transposed ? x.dims[i] * stride + rim : (x.dims[i] - rim + stride - 1) / stride;
    }
    window.attributes = absl::StrCat("strides=", ListText(strides), " padding=", padding, " ");
    if (is_dilated) window.attributes += "dilations=" + ListText(dilations) + " ";
    if (padding == "EXPLICIT") window.attributes += "explicit_paddings=" + ListText(paddings) + " ";
    return window;
  }

  Flow Convolution(const Flow& x, bool keep_shape = false) {
    const bool first = ChannelsFirst();
    const int64_t axis = first ? 1 : x.rank() - 1;
    const bool is_2d = x.rank() == 4;
    const std::string kind =
        keep_shape ? "plain" : Pick({"plain", "plain", "grouped", "depthwise", "transposed"});
    auto [filter, attributes, y] = Slide(x, axis, kind == "transposed", keep_shape);
    attributes += Format(first, x.rank());
    const int64_t in = x.dims[axis];
    const int64_t out = y.dims[axis] = keep_shape || OneIn(2) ? in : Between(1, 4);
    std::string op = is_2d ? "Conv2D" : "Conv3D";
    if (kind == "transposed") {
      filter.insert(filter.end(), {out, in});
      op += is_2d ? "BackpropInput" : "BackpropInputV2";
      return {Node(op, {Ints(y.dims), Floats(filter), x.name}, attributes), y.dims};
    }
    if (kind == "grouped" && is_2d) {
      const int64_t groups = in % 2 == 0 ? 2 : in;
      y.dims[axis] = groups * Between(1, 2);
      filter.insert(filter.end(), {in / groups, y.dims[axis]});
    } else if (kind == "depthwise" && is_2d) {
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
    if (OneIn(3)) {
      const bool flips = OneIn(2);
      const std::string kept = OneIn(2) ? "..." : std::string("abcd", x.rank() - 1);
      const Dims weights = {(flips ? y : x).dims.back(), (flips ? x : y).dims.back()};
      const std::string equation =
          absl::Substitute("equation=\"$0i,$1->$0o\"", kept, flips ? "oi" : "io");
      return {Node("Einsum", {x.name, Floats(weights)}, equation), y.dims};
    }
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
  std::string Block(Flow x, Scope inner = {}) {
    inner.is_top = false;
    const Scope outer = std::exchange(scope, inner);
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
      sides.push_back(Block({in, x.dims}, {.pivot = way == 1 ? "" : pivot,
                                           .gate = "Switch($0, " + condition + ")",
                                           .gate_port = port}));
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
    const std::string body =
        Block({loop + "/values:1", x.dims},
              {.pivot = loop + "/pivot", .gate = "Enter($0) is_constant=true frame_name=" + loop});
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

  // The body of a function of `a`, and of the factors `k` and `m`. Returns the name of its result.
  std::string ScaledBlock(const Dims& dims) {
    const std::string scaled = Exactly("Mul($0, k)", Block({"a", dims}));
    return Exactly("Tanh($0)", OneIn(2) ? scaled : Exactly("Mul($0, m)", scaled));
  }

  std::string FunctionOfFactors(const Dims& dims) {
    const std::string outside = std::exchange(text, "");
    const std::string result = ScaledBlock(dims);
    std::string name = "function_" + NewName();
    functions_ +=
        absl::Substitute("function $0(a: $1, k: $1, m: $1) -> ($2) _noinline=true {\n$3}\n", name,
                         type, result, text);
    text = outside;
    return name;
  }

  // The attributes of a While of two turns. Its factors stay, change or swap places.
  std::string LoopFunctions(const Dims& dims) {
    const std::string outside = std::exchange(text, "");
    const std::string result = ScaledBlock(dims);
    const std::string name = "function_" + NewName();
    functions_ +=
        absl::Substitute(R"(
        function $0_test(i: i32, a: $1, k: $1, m: $1) -> (go) { go = Less(i, 2) }
        function $0(i: i32, a: $1, k: $1, m: $1) -> (j, $2, $4) {
          j = AddV2(i, 1); same = Identity(k); other = Neg(k)
          $3}
        )",
                         name, type, result, text, Pick({"k, m", "same, m", "other, m", "m, k"}));
    text = outside;
    return absl::Substitute("cond=&$0_test body=&$0", name);
  }

  // A While, a Case or calls that stay, whose functions get constants as arguments.
  Flow CallWithArguments(const Flow& x) {
    const Dims along_last_axis = {x.dims.back()};
    const std::string k = Floats(along_last_axis);
    const std::string m = Floats(along_last_axis);
    const int64_t kind = Between(0, 3);
    if (kind < 2) {
      const std::string functions = LoopFunctions(x.dims);
      const std::string loop = Exactly("$0(0, $1, $2, $3) $4", Pick({"While", "StatelessWhile"}),
                                       x.name, k, m, functions);
      const std::string y = Exactly("Identity($0:1)", loop);
      return {OneIn(4) ? Exactly("Mul($0, $1:3)", y, loop) : y, x.dims};
    }
    const std::string f = FunctionOfFactors(x.dims);
    if (kind == 2) {
      const std::string first = Exactly("PartitionedCall($0, $1, $2) f=&$3", x.name, k, m, f);
      return {Exactly("PartitionedCall($0, $1, $2) f=&$3", first, OneIn(2) ? k : m, m, f), x.dims};
    }
    const std::string g = FunctionOfFactors(x.dims);
    const std::string index = Exactly("Cast($0) DstT=i32", Condition());
    return {Exactly("Case($0, $1, $2, $3) branches=[&$4, &$5]", index, x.name, k, m, f, g), x.dims};
  }

  std::string functions_;
  std::vector<Flow> earlier_;
};

}  // namespace

std::string RandomGraph(uint32_t seed) { return Generator(seed).Generate(); }

}  // namespace graphfold::test
