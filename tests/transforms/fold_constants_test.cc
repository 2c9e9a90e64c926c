#include "absl/strings/substitute.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using absl::Substitute;
using testing::ElementsAre;

PassRun Fold(const std::string& graph, const RunOptions& options = {}) {
  return RunPasses("fold_constants", graph, options);
}

// The harness compares the constant with what the interpreter computes.
void ExpectConstant(const std::string& definition) {
  EXPECT_THAT(Fold("fetch y = " + definition), Becomes("y = Const(_)")) << definition;
}

TEST(FoldConstants, ComputesFunctionsOfOneFloat) {
  for (const char* type : {"f32", "f64", "f16", "bf16"}) {
    for (const char* op : {"Neg", "Abs", "Square", "Sqrt", "Rsqrt", "Reciprocal", "Exp", "Log",
                           "Log1p", "Floor", "Ceil", "Identity"}) {
      ExpectConstant(Substitute("$0($1[2,2]{0.3,2.5,7,1})", op, type));
    }
  }
}

TEST(FoldConstants, ComputesArithmeticAndComparisonsWithBroadcasting) {
  for (const char* type : {"f32", "f64", "f16", "i32", "i64"}) {
    for (const char* op :
         {"Add", "AddV2", "Sub", "Mul", "Div", "Maximum", "Minimum", "SquaredDifference", "Less",
          "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"}) {
      ExpectConstant(Substitute("$0($1[2,1]{-7,3}, $1[3]{3,-2,5})", op, type));
    }
  }
  for (const char* definition :
       {"RealDiv(rand[2,3], 3.0)", "Pow(pos[3], rand[3])", "FloorDiv([[-7],[3]], [3,-2,5])",
        "FloorMod([[-7],[3]], [3,-2,5])", "LogicalAnd([true,false], [[true],[false]])",
        "LogicalOr([true,false], false)", "LogicalNot([true,false])",
        "Select([true,false], rand[2,2], rand[2,2])", "SelectV2([true,false], rand[2,2], 0.0)",
        "Add(f32[0,3], rand[3])"}) {
    ExpectConstant(definition);
  }
}

TEST(FoldConstants, ComputesPythonsEqualityOnlyIfTheShapesFit) {
  ExpectConstant("Equal([1,2], 2) incompatible_shape_error=false");
  EXPECT_THAT(Fold("fetch y = NotEqual([1,2], [1,2,3]) incompatible_shape_error=false",
                   {.compare_values = false}),
              Becomes("y = NotEqual(_, _)"));
}

TEST(FoldConstants, CastsBetweenTypes) {
  for (const char* from : {"f32", "f64", "f16", "bf16", "i32", "i64", "u8", "bool"}) {
    for (const char* to : {"f32", "f64", "f16", "bf16", "i32", "i64", "u8", "bool"}) {
      ExpectConstant(Substitute("Cast($0[4]{0,0.5,2.7,100}) DstT=$1", from, to));
    }
  }
  EXPECT_THAT(Fold("y = Cast([-2.7,2.7]) DstT=i32").Values("y"), ElementsAre(-2, 2));
}

TEST(FoldConstants, ReshapesJoinsAndSlices) {
  for (const char* definition : {
           "Reshape(rand[2,3], [-1,2])",
           "Reshape(rand[1], i32[0])",
           "Squeeze(rand[1,2,1])",
           "Squeeze(rand[1,2,1]) squeeze_dims=[-1]",
           "ExpandDims(rand[2,3], -1)",
           "Transpose(rand[2,3,4], [2,0,1])",
           "Transpose(f16[2,3]{rand}, i64[2]{1,0})",
           "ConcatV2(rand[2,1], f32[2,0], rand[2,3], -1)",
           "Concat(0, [1,2], [3])",
           "Pack(rand[2,3], rand[2,3]) axis=-2",
           "Slice(rand[3,4], [1,1], [-1,2])",
           "StridedSlice(rand[4,5], [1,-1], [9,0], [2,-2])",
           "StridedSlice(rand[4,5], [-1,3], [0,3], [1,-1]) shrink_axis_mask=1 end_mask=2",
           "StridedSlice(rand[4,5], [2], [1], [1])",
           "StridedSlice(rand[4,5], [2], [1], [-1]) begin_mask=1",
           "GatherV2(rand[2,3], [[2,0]], -1)",
           "Tile(rand[2,1], [2,3])",
           "Range(7, 0, -2)",
           "Range(0.0, 1.0, 0.25)",
           "Fill([2,3], 1.5)",
           "Shape(rand[2,3]) out_type=i64",
           "Size(rand[2,3])",
           "Rank(rand[2,3])",
       }) {
    ExpectConstant(definition);
  }
}

TEST(FoldConstants, SlicesWithAnEllipsisAndNewAxes) {
  EXPECT_THAT(
      Fold(
          R"(y = StridedSlice([[[1,2],[3,4]]], [0,0,1], [0,0,2], [1,1,1]) new_axis_mask=1 ellipsis_mask=2 shrink_axis_mask=4)",
          {.compare_values = false}),
      Becomes("y = [[[2,4]]]"));
}

TEST(FoldConstants, GivesEachOutputOfANodeItsOwnConstant) {
  EXPECT_THAT(Fold(R"(
      x = Placeholder() f32[2]; u = Unpack(rand[2,2]) num=2 axis=1; s = Split(0, rand[4]) num_split=2
      fetch y = AddN(x, u, u:1, s:1))"),
              Becomes("y = AddN(x, f32[2], f32[2], f32[2])"));
  EXPECT_THAT(Fold("fetch:0 fetch:1 y = Unpack(rand[2,2]) num=2"), Succeeds());
}

TEST(FoldConstants, Reduces) {
  for (const char* op : {"Sum", "Mean", "Prod", "Max", "Min"}) {
    ExpectConstant(Substitute("$0(rand[2,3,2], [0,-1])", op));
    ExpectConstant(Substitute("$0([[-7,2],[3,4]], 1) keep_dims=true", op));
    ExpectConstant(Substitute("$0(rand[2], i32[0])", op));
  }
  ExpectConstant("All([[true,false],[true,true]], [1])");
  ExpectConstant("Any([[true,false],[false,false]], [1])");
}

TEST(FoldConstants, LeavesAReductionWhoseStepsRoundTo16Bits) {
  for (const char* op : {"Sum", "Mean", "Prod"}) {
    EXPECT_THAT(Fold(Substitute("fetch y = $0(f16[2,3]{rand}, 1)", op)),
                Becomes(Substitute("y = $0(_, _)", op)));
    ExpectConstant(Substitute("$0(f16[2,3]{rand}, 0)", op));
  }
  ExpectConstant("Max(f16[2,3]{rand}, 1)");
}

TEST(FoldConstants, KeepsEveryBitOfLargeIntegers) {
  EXPECT_THAT(Fold(R"(big = Mul(i64[]{3037000499}, i64[]{3037000499}); next = Add(big, i64[]{1})
                      y = Sub(next, big))",
                   {.compare_values = false}),
              Becomes("y = i64[]{1}"));
}

TEST(FoldConstants, KeepsTheValuesAtTheEdgesOfArithmetic) {
  for (const char* definition :
       {"RealDiv([1.0,0,-1], 0.0)", "Log([-1.0,0])", "Maximum([nan,1], [1,nan])", "Equal(nan, nan)",
        "Add(i8[]{127}, i8[]{1})", "Neg(-2147483648)", "Cast(70000.0) DstT=f16",
        "Less(u64[]{1}, u64[]{1e19})", "Cast(u64[]{1e19}) DstT=f32", "Round([0.5,1.5,-2.5])"}) {
    EXPECT_THAT(Fold(Substitute("y = $0", definition)), Succeeds());
  }
}

TEST(FoldConstants, LeavesWhatTensorFlowWouldRefuse) {
  for (const char* definition : {
           "Div(1, 0)",
           "FloorMod(1, 0)",
           "Pow(2, -1)",
           "Add(rand[2], rand[3])",
           "Reshape(rand[4], [3])",
           "Reshape(rand[4], [-1,-1])",
           "Reshape(rand[4], [-1,0])",
           "Transpose(rand[2,2], [0,0])",
           "Squeeze(rand[2]) squeeze_dims=[0]",
           "ExpandDims(1, 2)",
           "ConcatV2(rand[2,1], rand[3,1], 1)",
           "ConcatV2(rand[2], rand[2], 1)",
           "Pack(rand[2], rand[3])",
           "Slice(rand[3], [2], [2])",
           "StridedSlice(rand[3], [0], [1], [0])",
           "StridedSlice(rand[3], [3], [4], [1]) shrink_axis_mask=1",
           "GatherV2(rand[3], [3], 0)",
           "GatherV2(rand[3], [-1], 0)",
           "Range(0, 5, 0)",
           "Range(0, 5, -1)",
           "Fill([-1], 1.0)",
           "Tile(rand[2], [-1])",
           "Sum(rand[2], [1])",
           "Split(0, rand[3]) num_split=2",
           "Unpack(rand[3]) num=2",
           "Cast(nan) DstT=i32",
       }) {
    EXPECT_THAT(Fold(Substitute("y = $0", definition), {.compare_values = false}), IsUnchanged())
        << definition;
  }
  EXPECT_THAT(Fold("low = Mul(i64[]{-4294967296}, i64[]{2147483648}); y = FloorDiv(low, i64[]{-1})",
                   {.compare_values = false}),
              Succeeds());
}

TEST(FoldConstants, LeavesInputsRandomNumbersQuantizationAndUnknownOps) {
  for (const char* graph :
       {"feed c = 1.0; y = Neg(c)", "feed c = Neg(1.0); y = Neg(c)", "y = RandomUniform([2])",
        "y = FakeQuantWithMinMaxArgs(rand[2])", "y = Dequantize(quint8[2]{7}, -1.0, 1.0)",
        "y = CustomOp(1.0)", "p = PlaceholderWithDefault(1.0); y = Neg(p)"}) {
    EXPECT_THAT(Fold(graph, {.compare_values = false}), IsUnchanged());
  }
}

TEST(FoldConstants, MakesNoResultLargerThanBothItsInputsAnd4KiB) {
  ExpectConstant("Fill([1024], 1.0)");
  ExpectConstant("Neg(rand[5000])");
  for (const char* definition : {"Fill([1025], 1.0)", "Tile(rand[100], [100])",
                                 "Add(rand[100,1], rand[100])", "Range(0, 2000000000, 1)"}) {
    EXPECT_THAT(Fold(Substitute("y = $0", definition), {.compare_values = false}), IsUnchanged());
  }
}

TEST(FoldConstants, KeepsTheDeviceAndTheBranchOfWhatItReplaces) {
  EXPECT_THAT(Fold(R"(
      p = Placeholder() bool[]; s = Switch(p, p); yes = Identity(s:1)
      c = Const(2.0, ^yes); n = Neg(c); fetch y = Square(n) @/gpu:0)"),
              HasNodes("y = Const(4.0, ^yes) @/gpu:0"));
}

TEST(FoldConstants, FoldsTheKnownSizesOfAShapeWithAnUnknownBatch) {
  const std::string shape = R"(
      x = Placeholder() f32[?,5,5,2] sample=rand[3,5,5,2]
      conv = Conv2D(x, rand[2,2,2,3]) _output_shapes=[shape[7,7,7,7]]; shape = Shape(conv);)";
  EXPECT_THAT(Fold(shape + "fetch y = StridedSlice(shape, [1], [4], [1])"),
              HasNodes("y = Const([4,4,3])"));
  EXPECT_THAT(Fold(shape + "s = GatherV2(shape, [1,3], 0); fetch y = Prod(s, [0])"),
              HasNodes("y = Const(12)"));
  EXPECT_THAT(Fold(shape + "fetch y = Rank(conv)"), HasNodes("y = Const(4)"));
  EXPECT_THAT(Fold(shape + "fetch y = StridedSlice(shape, [0], [2], [1]); fetch n = Size(conv)"),
              HasNodes("y = StridedSlice(shape, _, _, _); n = Size(conv)"));
}

TEST(FoldConstants, KeepsAKnownShapeInsideItsBranch) {
  EXPECT_THAT(Fold(R"(
      p = Placeholder() bool[]; x = Placeholder() f32[2,3]; s = Switch(x, p)
      a = Size(s); b = Rank(s:1); fetch y = Merge(a, b))"),
              Succeeds());
}

TEST(FoldConstants, KnowsNothingOfTheShapeOfAFedNodeOrALoopVariable) {
  EXPECT_THAT(Fold("feed c = rand[2] sample=rand[3]; fetch y = Shape(c)"), IsUnchanged());
  EXPECT_THAT(Fold(R"(
      x = Placeholder() f32[1]; in = Enter(x); value = Merge(in, next); size = Size(value)
      limit = Const(4, ^value); less = Less(size, limit); go = LoopCond(less); s = Switch(value, go)
      body = Identity(s:1); axis = Const(0, ^body); twice = ConcatV2(body, body, axis)
      next = NextIteration(twice); out = Exit(s); fetch y = Shape(out))"),
              Succeeds());
}

TEST(FoldConstants, EvaluatesSoftsign) {
  EXPECT_THAT(RunPasses("fold_constants", "fetch y = Softsign([1.0, -3])"),
              Becomes("y = [0.5, -0.75]"));
}

// The interpreter lacks most of these ops, so the values are stated.
PassRun Evaluate(const std::string& node) {
  return RunPasses("fold_constants", "fetch y = " + node, {.compare_values = false});
}

TEST(FoldConstants, EvaluatesSearchesSumsAndBatchedProducts) {
  for (const auto& [node, value] : std::initializer_list<std::pair<const char*, const char*>>{
           {"Where([[0,2],[3,0]])", "i64[2,2]{0,1,1,0}"},
           {"AddN([1.0,2], [3.0,4], [5.0,7])", "[9.0,13]"},
           {"ArgMax([[1.0,5,2],[7,0,3]], 1)", "i64[2]{1,0}"},
           {"ArgMin([[1,5,2],[7,0,3]], 0)", "i64[3]{0,1,0}"},
           {"Cumsum([[1.0,2,3],[4,5,6]], -1)", "[[1.0,3,6],[4,9,15]]"},
           {"Cumsum([[1,2],[3,4],[5,6]], 0) exclusive=true reverse=true", "[[8,10],[5,6],[0,0]]"},
           {"OneHot([2,0,-1], 3, 5.0, 1.0) axis=0", "[[1.0,5,1],[1,1,1],[5,1,1]]"},
           {"BatchMatMulV2(f32[2,1,2]{1,2,3,4}, [[1.0,0],[2,1],[0,3]]) adj_y=true",
            "f32[2,1,3]{1,4,6,3,10,12}"},
           {"BatchMatMul(f32[1,2,1]{1,2}, f32[1,2,2]{1,2,3,4}) adj_x=true", "f32[1,1,2]{7,10}"},
       }) {
    EXPECT_THAT(Evaluate(node), Becomes(std::string("y = ") + value)) << node;
  }
}

TEST(FoldConstants, LeavesATieInArgMaxToTensorFlow) {
  EXPECT_THAT(Evaluate("ArgMax([3.0,3,1], 0)"), IsUnchanged());
}

}  // namespace
}  // namespace graphfold
