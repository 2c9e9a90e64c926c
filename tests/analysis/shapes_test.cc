#include "passes/analysis/shapes.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "tests/random_graphs/random_graph.h"
#include "tests/support/loaded_graph.h"
#include "tests/support/same_values.h"

namespace graphfold {
namespace {

TEST(SymbolicShapes, AreEqualOnlyIfDefined) {
  EXPECT_TRUE(SymbolicallyEqual(Shape{-2, 3}, Shape{-2, 3}));
  EXPECT_TRUE(SymbolicallyEqual(Shape{}, Shape{}));
  EXPECT_FALSE(SymbolicallyEqual(Shape{-2, 3}, Shape{-3, 3}));
  EXPECT_FALSE(SymbolicallyEqual(Shape{-1, 3}, Shape{-1, 3}));
  EXPECT_FALSE(SymbolicallyEqual(Shape{3}, Shape{1, 3}));
  EXPECT_FALSE(SymbolicallyEqual(std::nullopt, std::nullopt));
}

void ExpectBroadcast(const PartialShape& a, const PartialShape& b, const PartialShape& expected) {
  EXPECT_EQ(BroadcastSymbolically(a, b), expected);
  EXPECT_EQ(BroadcastSymbolically(b, a), expected);
}

TEST(SymbolicShapes, BroadcastWhereThatIsSureToWork) {
  ExpectBroadcast(Shape{1, 2}, Shape{1, 2}, Shape{1, 2});
  ExpectBroadcast(Shape{-2, 2}, Shape{-2, 2}, Shape{-2, 2});
  ExpectBroadcast(Shape{-2, 32}, Shape{-2, 1}, Shape{-2, 32});
  ExpectBroadcast(Shape{-2, 1}, Shape{1, -2}, Shape{-2, -2});
  ExpectBroadcast(Shape{-2, 1}, Shape{1, -3}, Shape{-2, -3});
  ExpectBroadcast(Shape{-3}, Shape{-2, -3}, Shape{-2, -3});
  ExpectBroadcast(Shape{0}, Shape{1}, Shape{0});
}

TEST(SymbolicShapes, DoNotBroadcastOtherwise) {
  ExpectBroadcast(Shape{-1, 2}, Shape{-1, 2}, std::nullopt);
  ExpectBroadcast(std::nullopt, Shape{2}, std::nullopt);
  ExpectBroadcast(Shape{-2}, Shape{-3}, std::nullopt);
  ExpectBroadcast(Shape{-2}, Shape{32}, std::nullopt);
  ExpectBroadcast(Shape{2}, Shape{3}, std::nullopt);
}

// Of `y`, which may read `x` of shape [n,8,8,4]. Other unknown sizes are "?".
std::string Inferred(const std::string& nodes) {
  const Graph graph = test::LoadGraph("x = Placeholder() f32[?,8,8,4];" + nodes);
  const Resources resources;
  Constants constants(resources);
  Shapes shapes(graph, constants);
  const int64_t batch = shapes.Of(graph.Find("x")->output())->at(0);
  const PartialShape shape = shapes.Of(graph.Find("y")->output());
  if (!shape) return "*";
  return absl::StrJoin(*shape, ",", [&](std::string* out, int64_t size) {
    absl::StrAppend(out, size == batch ? "n" : size < 0 ? "?" : absl::StrCat(size));
  });
}

TEST(Shapes, FollowTheBatchThroughTheOpsOfANetwork) {
  for (const auto& [nodes, shape] : std::initializer_list<std::pair<const char*, const char*>>{
           {"y = Conv2D(x, rand[3,3,4,5]) strides=[1,2,2,1]", "n,3,3,5"},
           {"y = Conv2D(x, rand[3,3,4,5]) strides=[1,3,3,1] padding=SAME", "n,3,3,5"},
           {"y = Conv2D(x, rand[3,1,4,5]) dilations=[1,2,2,1]", "n,4,8,5"},
           {"y = Conv2D(x, rand[3,3,8,5]) data_format=NCHW", "n,5,6,2"},
           {"y = Conv2D(x, rand[1,1,4,5]) padding=EXPLICIT explicit_paddings=[0,0,1,2,0,0,0,0]",
            "n,11,8,5"},
           {"y = DepthwiseConv2dNative(x, rand[1,1,4,2])", "n,8,8,8"},
           {"y = MaxPool(x) strides=[1,2,2,1]", "n,4,4,4"},
           {"y = FusedBatchNormV3(x, params[4])", "n,8,8,4"},
           {"r = Relu6(x); y = AddV2(x, r)", "n,8,8,4"},
           {"y = Mean(x, [1,-2])", "n,4"},
           {"m = Mean(x, [1,2]) keep_dims=true; y = Mul(m, x)", "n,8,8,4"},
           {"y = Pad(x, [[0,0],[1,1],[0,1],[0,0]])", "n,10,9,4"},
           {"y = ConcatV2(x, x, -1)", "n,8,8,8"},
           {"y = ConcatV2(x, x, 0)", "?,8,8,4"},
           {"y = Transpose(x, [3,0,1,2])", "4,n,8,8"},
           {"r = Reshape(x, [-1,256]); m = MatMul(r, rand[3,256]) transpose_b=true; y = Softmax(m)",
            "n,3"},
           {"y = Reshape(x, [-1,4])", "?,4"},
           {"s = Shape(x); n = StridedSlice(s, [0], [1], [1]) shrink_axis_mask=1;"
            "p = Pack(n, -1); y = Reshape(x, p)",
            "n,256"},
           {"y = SpaceToBatchND(x, [2,2], [[0,0],[1,1]])", "?,4,5,4"},
           {"y = ResizeBilinear(x, [3,5])", "n,3,5,4"},
           {R"(y = Einsum(x, rand[4,2,3]) equation="...c,cde->...de")", "n,8,8,2,3"},
           {R"(y = Einsum(x, x) equation="btnh,bsnh->bnts")", "n,8,8,8"},
           {"y = TensorListStack(x, [-1,4]) element_dtype=f32", "?,?,4"},
           {"y = TensorListGetItem(x, 0, -1) element_dtype=f32", "*"},
           {"i = Placeholder() i32[2]; y = StridedSlice(x, i, i, [1,1]) begin_mask=1 end_mask=1 "
            "shrink_axis_mask=2",
            "n,8,4"},
           {"w = Where(x); y = GatherNd(x, w)", "?"},
           {"y = While(x) output_shapes=[shape[?,8,?,4]]", "?,8,?,4"},
           {"y = While(x) output_shapes=[shape[?,7,8,4]]", "*"},
           {"y = Squeeze(x)", "*"},
           {"y = CustomOp(x) _output_shapes=[shape[1]]", "*"},
       }) {
    EXPECT_EQ(Inferred(nodes), shape) << nodes;
  }
}

TEST(Shapes, KeepWhatNoTurnOfALoopChanges) {
  const std::string loop = "e = Enter(x); y = Merge(e, next); next = NextIteration(body); body = ";
  EXPECT_EQ(Inferred(loop + "Tanh(y)"), "n,8,8,4");
  EXPECT_EQ(Inferred(loop + "ConcatV2(y, y, 1)"), "n,?,8,4");
  EXPECT_EQ(Inferred(loop + "Transpose(wide, [0,2,1,3]); wide = ConcatV2(y, y, 1)"), "n,?,?,4");
  EXPECT_EQ(Inferred(loop + "ExpandDims(y, 0)"), "*");
}

// A symbol must stand for one size throughout a run.
bool Fits(const Shape& claimed, const test::Dims& actual, std::map<int64_t, int64_t>& symbols) {
  return std::ranges::equal(claimed, actual, [&](int64_t claim, int64_t size) {
    if (claim == kUnknownSize) return true;
    return (claim >= 0 ? claim : symbols.emplace(claim, size).first->second) == size;
  });
}

TEST(Shapes, AreThoseThatRandomGraphsHaveWhenTheyRun) {
  int checked = 0;
  for (uint32_t seed = 0; seed < 150; ++seed) {
    const std::string text = test::RandomGraph(seed);
    const test::TestGraph built = test::BuildGraph(text);
    const Graph graph = test::LoadGraph(text);
    if (graph.Has(Op::kEnter)) continue;
    std::vector<std::string> names;
    for (const Node* node : graph.Nodes()) names.emplace_back(node->name());
    const auto values = test::Interpret(built.def, test::SampleFeeds(built, 0), names);
    const Resources resources;
    Constants constants(resources);
    Shapes shapes(graph, constants);
    std::map<int64_t, int64_t> symbols;
    for (size_t i = 0; i < names.size(); ++i) {
      const PartialShape shape = shapes.Of(graph.Find(names[i])->output());
      if (!shape || values[i].dead) continue;
      ASSERT_TRUE(Fits(*shape, values[i].dims, symbols))
          << names[i] << " is not " << ShapeText(*shape) << " in:\n"
          << text;
      ++checked;
    }
  }
  EXPECT_GT(checked, 3000);
}

}  // namespace
}  // namespace graphfold
