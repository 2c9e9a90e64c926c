// What fold_affine does with a scale and shift that no earlier layer can take.

#include "absl/strings/substitute.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using absl::Substitute;

// `next` reads `bn`, a batch norm of 4 channels after an activation.
PassRun FoldInto(const std::string& next, const std::string& format = "NHWC") {
  return RunPasses("fold_affine", Substitute(R"(
      x = Placeholder() f32[1,4,4,4]; relu = Relu(x)
      bn = FusedBatchNorm(relu, params[4]) is_training=false data_format=$0
      $1)",
                                             format, next));
}

TEST(FoldForward, MovesABatchNormIntoTheNextLayer) {
  for (const char* layer : {
           "y = Conv2D(bn, rand[2,2,4,4])",
           "y = Conv2D(bn, rand[1,1,4,3]) padding=SAME strides=[1,2,2,1]",
           "y = Conv2D(bn, rand[2,2,4,3]) dilations=[1,2,2,1]",
           "y = Conv2D(bn, rand[2,2,2,6])",
           "y = DepthwiseConv2dNative(bn, rand[2,2,4,2])",
           "y = BatchMatMulV2(bn, rand[4,4])",
           "y = BatchMatMulV2(bn, rand[4,4]) adj_y=true",
           "rows = Reshape(bn, [-1,4]); y = MatMul(rows, rand[4,4]) transpose_b=true",
           "flat = Reshape(bn, [-1,64]); y = MatMul(flat, rand[64,2])",
       }) {
    const PassRun run = FoldInto(layer);
    EXPECT_THAT(run, HasNoOps({"FusedBatchNorm", "Mul"}));
    EXPECT_EQ(run.report.batch_norms_folded(), 1) << layer;
  }
  EXPECT_THAT(FoldInto("y = Conv2D(bn, rand[2,2,4,4]) data_format=NCHW", "NCHW"),
              HasNoOps({"FusedBatchNorm", "Mul"}));
}

TEST(FoldForward, JoinsTheShiftWithTheNextLayersBiasAndBatchNorm) {
  EXPECT_THAT(FoldInto(R"(
      conv = Conv2D(bn, rand[2,2,4,3]); biased = BiasAdd(conv, rand[3])
      fetch y = FusedBatchNorm(biased, params[3]) is_training=false)"),
              Becomes("relu = Relu(x); $c = Conv2D(relu, _); y = BiasAdd($c, f32[3])"));
}

TEST(FoldForward, TakesInputNormalization) {
  EXPECT_THAT(RunPasses("fold_affine", R"(
      x = Placeholder() f32[1,3,3,3]; unit = RealDiv(x, 255.0); centred = Sub(unit, rand[3])
      fetch y = Conv2D(centred, rand[2,2,3,2]))"),
              Becomes("$c = Conv2D(x, _); y = BiasAdd($c, f32[2])"));
}

TEST(FoldForward, MovesAScaleButNoShiftPastZeroPadding) {
  EXPECT_THAT(RunPasses("fold_affine", R"(
      x = Placeholder() f32[1,3,3,3]; scaled = Mul(x, rand[3])
      fetch y = Conv2D(scaled, rand[3,3,3,2]) padding=SAME)"),
              Becomes("y = Conv2D(x, _)"));
  for (const char* layer : {
           "y = Conv2D(bn, rand[3,3,4,2]) padding=SAME",
           "y = Conv2D(bn, rand[1,1,4,2]) padding=EXPLICIT explicit_paddings=[0,0,1,0,0,0,0,0]",
           "y = DepthwiseConv2dNative(bn, rand[1,2,4,1]) padding=SAME",
           "y = Conv2DBackpropInput([1,5,5,2], rand[2,2,2,4], bn)",
           "y = Conv2DBackpropInput([1,8,8,2], rand[1,1,2,4], bn) strides=[1,2,2,1]",
       }) {
    EXPECT_THAT(FoldInto(layer), Refuses("bn", v1::ZERO_PADDING, "y"));
  }
}

// Each of these is right only if it is left alone, or folded with care.
TEST(FoldForward, KeepsTheValuesWhereTheChannelsAreNotTheLayers) {
  for (const char* next : {
           "y = Conv2D(bn, rand[1,1,4,4]) data_format=NCHW",
           "y = BatchMatMulV2(bn, rand[4,4]) adj_x=true",
           "y = BatchMatMulV2(rand[4,4], bn)",
           "y = BatchMatMulV2(bn, rand[4,4,4])",
           "y = BatchMatMulV2(bn, bn)",
           "y = Conv2D(x, bn)",
           "t = Transpose(bn, [0,1,3,2]); y = Conv2D(t, rand[1,1,4,4])",
           "rows = Reshape(bn, [-1,2]); y = MatMul(rows, rand[2,2])",
           "p = Pad(bn, [[0,0],[1,1],[1,1],[0,0]]); y = Conv2D(p, rand[3,3,4,2])",
           "s = SpaceToBatchND(bn, [2,2], [[1,1],[1,1]]); y = Conv2D(s, rand[2,2,4,2])",
           "p = MaxPool(bn); y = Conv2D(p, rand[1,1,4,2])",
           "p = AvgPool(bn) padding=SAME; y = Conv2D(p, rand[1,1,4,2])",
           "c = ConcatV2(x, bn, 3); y = Conv2D(c, rand[1,1,8,2])",
           "c = ConcatV2(x, bn, 1); y = Conv2D(c, rand[1,1,4,2])",
           "a = Conv2D(bn, rand[1,1,4,4]); y = Add(a, bn)",
           "a = Conv2D(bn, rand[1,1,4,4]); b = Conv2D(bn, rand[2,2,4,4])",
       }) {
    EXPECT_THAT(FoldInto(next), Succeeds());
  }
}

TEST(FoldForward, LeavesABatchNormThatIsRequested) {
  EXPECT_THAT(RunPasses("fold_affine", R"(
      x = Placeholder() f32[1,2,2,2]; fetch bn = FusedBatchNorm(x, params[2]) is_training=false
      fetch y = Conv2D(bn, rand[1,1,2,2]))"),
              IsUnchanged());
}

TEST(FoldForward, DoesNotLetAScaleStandInForABroadcast) {
  EXPECT_THAT(RunPasses("fold_affine", R"(
      x = Placeholder() f32[2,?] sample=rand[2,1]; wide = Mul(x, rand[3])
      fetch y = MatMul(wide, rand[3,2]))"),
              IsUnchanged());
}

TEST(WhatRemains, OfASpelledBatchNormIsOneMulAndOneAdd) {
  const PassRun run = RunPasses("inference", R"(
      x = Placeholder() f32[2,3]; v = Add(pos[3], 0.001); s = Sqrt(v); centred = Sub(x, rand[3])
      unit = RealDiv(centred, s); scaled = Mul(unit, rand[3]); fetch y = Add(scaled, rand[3]))");
  EXPECT_EQ(run.Count("Mul"), 1);
  EXPECT_EQ(run.report.after().size().nodes(), 5);
  EXPECT_EQ(run.report.batch_norms_left(), 1);
}

TEST(WhatRemains, OfAFusedBatchNormAndItsNeighboursCostsNoMore) {
  const PassRun run = RunPasses("inference", R"(
      x = Placeholder() f32[1,2,2,3]; a = FusedBatchNorm(x, params[3]) is_training=false
      b = Mul(a, rand[3]); fetch y = Add(b, rand[3]))");
  EXPECT_LE(run.report.after().size().nodes() - run.Count("Const"), 3)
      << testing::PrintToString(run);
}

TEST(WhatRemains, OfAProductAndAPowerOfTwoIsOneProduct) {
  for (const char* products : {"a = Mul([3.0,5], x); fetch y = Mul(a, 0.5)",
                               "a = Mul(x, -0.25); fetch y = Mul(a, [-6.0,-10])",
                               "a = Mul(x, 0.25); b = Mul(a, [3.0,5]); fetch y = Mul(b, 2.0)"}) {
    EXPECT_THAT(RunPasses("fold_affine", Substitute("x = Placeholder() f32[2]; $0", products)),
                Becomes("y = Mul(x, [1.5,2.5])"));
  }
}

TEST(WhatRemains, OfProductsIsAsItWasIfOneWouldDiffer) {
  for (const char* products :
       {"x = Placeholder() f32[2]; a = Mul(x, [3.0,5]); fetch y = Mul(a, 0.3)",
        "x = Placeholder() f32[2]; a = Mul(x, [3.0,5]); fetch y = Mul(a, 1024.0)",
        "x = Placeholder() f32[2]; a = Mul(x, [3.0,2e-38]); fetch y = Mul(a, 0.5)",
        "x = Placeholder() f32[2]; fetch a = Mul(x, [3.0,5]); fetch y = Mul(a, 0.5)",
        "x = Placeholder() f32[2]; c = [3.0,5]; a = Mul(x, c); b = Mul(a, 0.5); y = Div(c, b)",
        "x = Placeholder() f16[2]; a = Mul(x, f16[2]{3,5}); fetch y = Mul(a, f16[]{0.5})"}) {
    EXPECT_THAT(RunPasses("fold_affine", products), IsUnchanged()) << products;
  }
}

TEST(WhatRemains, KeepsTheShapeOfAnInnerValueThatIsMeasured) {
  for (const char* rest : {"a = Mul(x, 0.5); fetch y = Mul(a, rand[3])",
                           "a = Sub(x, [0.5]); s = Sqrt(pos[3]); unit = RealDiv(a, s);"
                           "scaled = Mul(unit, rand[3]); fetch y = Add(scaled, rand[3])"}) {
    const char* graph = "x = Placeholder() f32[?,?] sample=rand[2,1]; $0; fetch size = Shape(a)";
    EXPECT_THAT(RunPasses("fold_affine", Substitute(graph, rest)), Succeeds()) << rest;
  }
}

TEST(WhatRemains, OfOtherArithmeticKeepsItsOrder) {
  for (const char* arithmetic : {"q = Sub(1.0, x); guarded = Add(q, 1e-10); y = Log(guarded)",
                                 "y = Mul(x, 0.0)", "up = Mul(x, 1e30); y = Mul(up, 1e-30)"}) {
    EXPECT_THAT(RunPasses("inference", Substitute("x = Placeholder() f32[2]; $0", arithmetic)),
                IsUnchanged());
  }
}

}  // namespace
}  // namespace graphfold
