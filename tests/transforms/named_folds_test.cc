// The passes that select from the fold engine under TensorFlow's names.

#include "absl/strings/substitute.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using absl::Substitute;
using testing::AllOf;
using testing::ElementsAre;

PassRun FoldOld(const std::string& graph, const RunOptions& options = {}) {
  return RunPasses("fold_old_batch_norms", "x = Placeholder() f32[4,3,3,2];" + graph, options);
}

TEST(FoldOldBatchNorms, KeepsTheNamesOfTheConvolutionAndItsWeights) {
  for (const char* batch_norm : {
           "FusedBatchNorm(conv, params[3]) is_training=false",
           "FusedBatchNormV2(conv, params[3]) is_training=false epsilon=10",
           "FusedBatchNormV3(conv, rand[3], rand[3], rand[3], f32[3]{0}) is_training=false",
           "BatchNormWithGlobalNormalization(conv, rand[3], pos[3], rand[3], rand[3])",
           ("BatchNormWithGlobalNormalization(conv, rand[3], pos[3], rand[3], rand[3]) "
            "scale_after_normalization=false"),
       }) {
    EXPECT_THAT(FoldOld(Substitute("w = rand[2,2,2,3]; conv = Conv2D(x, w); y = $0", batch_norm)),
                Becomes("conv = Conv2D(x, w); y = BiasAdd(conv, conv_bn_offset)"));
  }
}

TEST(FoldOldBatchNorms, FoldsDepthwiseWithAMultiplierNchwAndHalf) {
  EXPECT_THAT(FoldOld(R"(conv = DepthwiseConv2dNative(x, rand[2,2,2,2])
                         y = FusedBatchNorm(conv, params[4]) is_training=false)"),
              Becomes("conv = DepthwiseConv2dNative(x, _); y = BiasAdd(conv, f32[4])"));
  EXPECT_THAT(FoldOld(R"(conv = Conv2D(x, rand[1,1,3,2]) data_format=NCHW
                         y = FusedBatchNorm(conv, params[2]) is_training=false data_format=NCHW)"),
              Becomes("conv = Conv2D(x, _); y = BiasAdd(conv, f32[2]) data_format=NCHW"));
  EXPECT_THAT(FoldOld(R"(h = Cast(x) DstT=f16; conv = Conv2D(h, rand[1,1,2,3])
                         y = FusedBatchNormV3(conv, params[3]) is_training=false)"),
              HasNodes("y = BiasAdd(conv, f16[3]) T=f16"));
}

TEST(FoldOldBatchNorms, PutsTheBiasBeforeBatchToSpace) {
  EXPECT_THAT(FoldOld(R"(
      conv = Conv2D(x, rand[2,2,2,3]); space = BatchToSpaceND(conv, [2,2], [[0,1],[1,0]])
      y = FusedBatchNorm(space, params[3]) is_training=false)"),
              Becomes(R"(conv = Conv2D(x, _); conv/biasadd = BiasAdd(conv, conv_bn_offset)
                         y = BatchToSpaceND(conv/biasadd, _, _))"));
}

TEST(FoldOldBatchNorms, GivesEachConvolutionOfAConcatItsSlice) {
  const std::string convs =
      "a = Conv2D(x, rand[1,1,2,1]); b = Conv2D(x, rand[1,1,2,3]); c = Conv2D(x, rand[1,1,2,2]);";
  const std::string batch_norm = "; y = FusedBatchNorm(cat, params[6]) is_training=false";
  for (const char* axis : {"3", "-1", "i64[]{3}"}) {
    EXPECT_THAT(FoldOld(convs + Substitute("cat = ConcatV2(a, b, c, $0)", axis) + batch_norm),
                HasNodes(R"(cat_bn_in0 = BiasAdd(a, f32[1]); cat_bn_in1 = BiasAdd(b, f32[3])
                            cat_bn_in2 = BiasAdd(c, f32[2])
                            y = ConcatV2(cat_bn_in0, cat_bn_in1, cat_bn_in2, _))"));
  }
  EXPECT_THAT(FoldOld(convs + "cat = Concat(3, c, a, b)" + batch_norm),
              HasNodes("cat_bn_in0 = BiasAdd(c, f32[2]); y = Concat(3, cat_bn_in0, _, _)"));
}

TEST(FoldOldBatchNorms, FindsTheChannelAxisOfAConcatFromTheLayout) {
  EXPECT_THAT(FoldOld(R"(
      a = Conv2D(x, rand[1,1,2,3]); b = Conv2D(x, rand[2,1,2,3]); cat = ConcatV2(a, b, 1)
      y = FusedBatchNorm(cat, params[3]) is_training=false)"),
              HasNodes("cat_bn_in0 = BiasAdd(a, f32[3]); cat_bn_in1 = BiasAdd(b, f32[3])"));
  EXPECT_THAT(FoldOld(R"(
      a = Conv2D(x, rand[1,1,3,1]) data_format=NCHW; b = Conv2D(x, rand[1,1,3,2]) data_format=NCHW
      cat = ConcatV2(a, b, 1)
      y = FusedBatchNorm(cat, params[3]) is_training=false data_format=NCHW)"),
              HasNodes("cat_bn_in0 = BiasAdd(a, f32[1]); cat_bn_in1 = BiasAdd(b, f32[2])"));
}

TEST(FoldOldBatchNorms, FoldsTwoThatShareParametersAndWeights) {
  EXPECT_THAT(FoldOld(R"(
      w = rand[1,1,2,2]; fetch v = pos[2]; read = Identity(v); a = Conv2D(x, w); b = Conv2D(x, w)
      fetch ya = FusedBatchNorm(a, read, v, v, v) is_training=false
      fetch yb = FusedBatchNorm(b, v, v, v, read) is_training=false epsilon=1
      fetch yc = Conv2D(x, w))"),
              HasNoOps({"FusedBatchNorm"}));
}

TEST(FoldOldBatchNorms, RefusesWhatWouldChangeAValue) {
  const auto before = [](const std::string& nodes, const RunOptions& options = {}) {
    return FoldOld(nodes + "; fetch y = FusedBatchNorm(in, params[2]) is_training=false", options);
  };
  const auto leaves = [](v1::Reason reason) { return AllOf(IsUnchanged(), Refuses("y", reason)); };
  EXPECT_THAT(before("fetch in = Conv2D(x, rand[1,1,2,2])"), leaves(v1::VALUE_REQUESTED));
  EXPECT_THAT(before("feed in = Conv2D(x, rand[1,1,2,2])"), leaves(v1::VALUE_FED));
  EXPECT_THAT(before(R"(in = Conv2D(x, rand[1,1,2,2])
                        fetch z = FusedBatchNorm(in, params[2]) is_training=false)"),
              leaves(v1::VALUE_SHARED));
  EXPECT_THAT(before("in = Conv2D(x, rand[1,1,3,2]) data_format=NCHW"),
              leaves(v1::NOT_PER_CHANNEL));
  for (const char* between : {
           "fetch in = BatchToSpaceND(c, [2,2], [[0,0],[0,0]])",
           "in = BatchToSpaceND(c, [1,1,2], [[0,0],[0,0],[1,1]])",
           ("wide = Conv2D(x, rand[1,1,2,3]); in = BatchToSpaceND(wide, [2,1,1], "
            "[[0,0],[0,0],[1,0]])"),
           "in = ConcatV2(c, c, 1)",
           "in = ConcatV2(c, x, 1)",
           "d = Conv2D(x, rand[1,1,2,2]); in = ConcatV2(c, d, 1); fetch z = Relu(in)",
           "fetch d = Conv2D(x, rand[1,1,2,2]); in = ConcatV2(c, d, 1)",
       }) {
    const PassRun run = before(Substitute("c = Conv2D(x, rand[1,1,2,2]); $0", between));
    EXPECT_THAT(run, IsUnchanged());
    EXPECT_EQ(run.report.batch_norms_left(), 1) << between;
  }
}

TEST(FoldOldBatchNorms, RefusesTrainingModeAndUsedStatistics) {
  const std::string conv = "conv = Conv2D(x, rand[1,1,2,2]);";
  EXPECT_THAT(FoldOld(conv + "y = FusedBatchNorm(conv, params[2])"),
              Refuses("y", v1::TRAINING_MODE));
  EXPECT_THAT(FoldOld(conv + "fetch:1 y = FusedBatchNorm(conv, params[2]) is_training=false"),
              Refuses("y", v1::STATISTICS_IN_USE));
  EXPECT_THAT(FoldOld(conv + "y = Mul(conv, rand[2])"), IsUnchanged());
}

TEST(FoldOldBatchNorms, PointsToFoldAffineForWhatOnlyThatFolds) {
  for (const char* between :
       {"BiasAdd(conv, rand[2])", "Transpose(conv, [0,2,1,3])", "BatchMatMulV2(conv, rand[2,2])"}) {
    EXPECT_THAT(FoldOld(Substitute(R"(conv = Conv2D(x, rand[1,1,2,2]); in = $0
                                      y = FusedBatchNorm(in, params[2]) is_training=false)",
                                   between)),
                Refuses("y", v1::NOT_ATTEMPTED, "in"));
  }
}

TEST(FoldBatchNorms, MovesAMulIntoTheWeightsAndLeavesTheAdd) {
  for (const char* layer :
       {"Conv2D(x, rand[1,1,2,4])", "DepthwiseConv2dNative(x, rand[1,1,2,2])",
        "MatMul(rows, rand[4,4])", "MatMul(rows, rand[4,4]) transpose_b=true"}) {
    EXPECT_THAT(RunPasses("fold_batch_norms", Substitute(R"(
        x = Placeholder() f32[1,2,2,2]; rows = Placeholder() f32[3,4]; layer = $0
        scaled = Mul(rand[4], layer); fetch y = Add(scaled, rand[4]))",
                                                         layer)),
                AllOf(HasNoOps({"Mul"}), HasNodes("y = Add(scaled, f32[4])")));
  }
}

TEST(FoldBatchNorms, LeavesOtherAxesSharedValuesAndFusedOps) {
  for (const char* rest :
       {"y = Mul(conv, rand[3])", "y = Mul(conv, 2.0); z = Relu(conv)",
        "y = FusedBatchNorm(conv, params[3]) is_training=false data_format=NCHW"}) {
    EXPECT_THAT(RunPasses("fold_batch_norms", Substitute(R"(
        x = Placeholder() f32[1,2,3,3]; conv = Conv2D(x, rand[1,1,2,3]) data_format=NCHW; $0)",
                                                         rest)),
                IsUnchanged());
  }
}

PassRun Push(const std::string& graph) { return RunPasses("push_mul_into_conv", graph); }

TEST(PushMulIntoConv, GivesTheConvolutionTheMulsNameAndANewFilter) {
  EXPECT_THAT(Push(R"(
      x = Placeholder() f32[4,10,10,3]; conv = Conv2D(x, rand[2,2,3,5]); mul = Mul([3.0], conv))"),
              Becomes("conv/merged_input = f32[2,2,3,5]; mul = Conv2D(x, conv/merged_input)"));
}

TEST(PushMulIntoConv, TakesEveryShapeThatRunsAlongTheChannels) {
  const auto push = [](const char* format, const char* shape) {
    return Push(Substitute(R"(x = Placeholder() f32[?,3,3,3]
        conv = Conv2D(x, rand[1,1,3,3]) data_format=$0; y = Mul(conv, rand$1))",
                           format, shape));
  };
  const auto pushed = Becomes("y = Conv2D(x, f32[1,1,3,3])");
  for (const char* shape : {"[]", "[1]", "[3]", "[1,1,1,3]"})
    EXPECT_THAT(push("NHWC", shape), pushed);
  for (const char* shape : {"[1,1]", "[3,1,1]", "[1,3,1,1]"})
    EXPECT_THAT(push("NCHW", shape), pushed);
  EXPECT_THAT(push("NCHW", "[3]"), Refuses("y", v1::NOT_PER_CHANNEL, "conv"));
  EXPECT_THAT(push("NHWC", "[3,1]"), IsUnchanged());
  EXPECT_THAT(push("NHWC", "[1,1,1,1,3]"), IsUnchanged());
  EXPECT_THAT(
      Push("x = Placeholder() f32[1,2,2,2,2]; c = Conv3D(x, rand[1,2,1,2,3]); y = Mul(c, rand[3])"),
      Becomes("y = Conv3D(x, c/merged_input)"));
}

TEST(PushMulIntoConv, RefusesAScaleThatFitsTheFilterByCoincidence) {
  EXPECT_THAT(Push(R"(
      x = Placeholder() f32[1,3,3,2]; conv = Conv2D(x, rand[2,2,2,2]); y = Mul(conv, rand[2,2,2]))"),
              IsUnchanged());
}

TEST(PushMulIntoConv, LeavesSharedConstantsAsTheyAre) {
  const PassRun run = Push(R"(
      x = Placeholder() f32[1,2,2,1]; w = f32[1,1,1,2]{1,2}; fetch c = [3.0,4]
      conv = Conv2D(x, w); fetch y = Mul(conv, c); fetch z = Conv2D(x, w))");
  EXPECT_THAT(run, Becomes("y = Conv2D(x, f32[1,1,1,2]{3,8}); z = Conv2D(x, w)"));
  EXPECT_THAT(run.Values("w"), ElementsAre(1, 2));
}

TEST(PushMulIntoConv, MovesOnlyOneElementIntoAConstantImage) {
  const std::string conv = "w = Placeholder() f32[1,1,2,2]; conv = Conv2D(rand[1,2,2,2], w);";
  EXPECT_THAT(Push(conv + "y = Mul(conv, [3.0])"), Becomes("y = Conv2D(conv/merged_input, w)"));
  EXPECT_THAT(Push(conv + "y = Mul(conv, rand[2])"), IsUnchanged());
  EXPECT_THAT(Push("conv = Conv2D(rand[1,2,2,2], rand[1,1,2,2]); y = Mul(conv, 3.0)"),
              IsUnchanged());
}

TEST(PushMulIntoConv, DropsTheControlEdgeThatWouldCloseACycleAndKeepsTheOthers) {
  EXPECT_THAT(Push(R"(
      x = Placeholder() f32[1,2,2,2]; a = CustomOp(x); b = CustomOp(x); w = Const(rand[1,1,2,2], ^a)
      conv = Conv2D(x, w); c = Const(3.0, ^conv, ^b); fetch y = Mul(conv, c))"),
              HasNodes(R"(conv/merged_input = Const(f32[1,1,2,2], ^a, ^b)
                          y = Conv2D(x, conv/merged_input))"));
}

TEST(PushMulIntoConv, RefusesASharedFedOrRequestedValueAndOtherDevices) {
  const auto push = [](const char* conv_mark, const char* rest) {
    return Push(Substitute("x = Placeholder() f32[1,2,2,2]; $0 conv = Conv2D(x, rand[1,1,2,2]); $1",
                           conv_mark, rest));
  };
  EXPECT_THAT(push("", "y = Mul(conv, 2.0); z = Relu(conv)"), Refuses("y", v1::VALUE_SHARED));
  EXPECT_THAT(push("fetch", "fetch y = Mul(conv, 2.0)"), Refuses("y", v1::VALUE_REQUESTED, "conv"));
  EXPECT_THAT(push("feed", "y = Mul(conv, 2.0)"), IsUnchanged());
  EXPECT_THAT(push("", "feed c = 2.0; y = Mul(conv, c)"), IsUnchanged());
  EXPECT_THAT(push("", "y = Mul(conv, 2.0) @/gpu:0"), Refuses("y", v1::DEVICE_MISMATCH));
  EXPECT_THAT(push("", "c = 2.0 @/gpu:0; y = Mul(conv, c)"), Refuses("y", v1::DEVICE_MISMATCH));
}

}  // namespace
}  // namespace graphfold
