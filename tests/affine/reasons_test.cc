// What fold_affine leaves alone, and the reason that it gives.

#include "absl/strings/substitute.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using absl::Substitute;
using testing::AllOf;

// For graphs that TensorFlow or the interpreter cannot run.
const RunOptions kNoValues = {.compare_values = false};

constexpr char kBatchNorm[] = "fetch y = FusedBatchNorm(in, params[3]) is_training=false";

// `rest` may read `conv`, of shape [1,3,3,3].
PassRun AfterConv(const std::string& rest, const RunOptions& options = {}) {
  return RunPasses("fold_affine",
                   "x = Placeholder() f32[1,3,3,3]; conv = Conv2D(x, rand[1,1,3,3]);" + rest,
                   options);
}

// `layers` defines `in`, which the batch norm `y` reads.
PassRun BeforeBatchNorm(const std::string& layers, const RunOptions& options = {}) {
  return RunPasses("fold_affine",
                   Substitute("x = Placeholder() f32[1,3,3,3]; $0; $1", layers, kBatchNorm),
                   options);
}

testing::Matcher<const PassRun&> Leaves(v1::Reason reason, const std::string& blocker = "") {
  return AllOf(IsUnchanged(), Refuses("y", reason, blocker));
}

TEST(Reason, TrainingModeAlsoWhenTheAttributeIsAbsent) {
  EXPECT_THAT(AfterConv("y = FusedBatchNorm(conv, params[3]) is_training=true"),
              Leaves(v1::TRAINING_MODE, "y"));
  EXPECT_THAT(AfterConv("y = FusedBatchNormV3(conv, params[3])"), Leaves(v1::TRAINING_MODE, "y"));
}

TEST(Reason, ParametersNotConstant) {
  for (const char* mean : {"mean = Placeholder() f32[3]", "feed mean = rand[3]",
                           "c = rand[3]; feed mean = Identity(c)"}) {
    EXPECT_THAT(AfterConv(Substitute(R"($0
        y = FusedBatchNorm(conv, rand[3], rand[3], mean, pos[3]) is_training=false)",
                                     mean)),
                Leaves(v1::PARAMETERS_NOT_CONSTANT, "mean"));
  }
}

TEST(Reason, Malformed) {
  for (const char* parameters :
       {"rand[3], rand[2], rand[3], pos[3]", "params[1,3]", "params[]", "params[0]"}) {
    EXPECT_THAT(AfterConv(Substitute("y = FusedBatchNorm(conv, $0) is_training=false", parameters),
                          kNoValues),
                Leaves(v1::MALFORMED));
  }
  EXPECT_THAT(AfterConv("y = FusedBatchNorm(conv, params[3]) is_training=false data_format=HWCN",
                        kNoValues),
              Leaves(v1::MALFORMED));
}

TEST(Reason, IsGivenForLayersThatMakeNoSense) {
  for (const char* layer : {"in = Conv2D(x, rand[1,1,3,4])", "in = Conv2D(x, rand[3,3])",
                            "in = Conv2D(x, rand[1,1,3,0])", "in = MatMul(x, 1.0)",
                            "c = Conv2D(x, rand[1,1,3,3]); in = Transpose(c, [0,1,7,3])",
                            "c = Conv2D(x, rand[1,1,3,3]); in = ConcatV2(c, x, 9)"}) {
    const PassRun run = BeforeBatchNorm(layer, kNoValues);
    EXPECT_THAT(run, IsUnchanged());
    EXPECT_EQ(run.report.remarks_size(), 1) << layer;
  }
}

TEST(Reason, StatisticsInUse) {
  EXPECT_THAT(AfterConv("fetch fetch:2 y = FusedBatchNorm(conv, params[3]) is_training=false"),
              Leaves(v1::STATISTICS_IN_USE));
  EXPECT_THAT(AfterConv("y = FusedBatchNorm(conv, params[3]) is_training=false; z = Add(y, y:1)"),
              Leaves(v1::STATISTICS_IN_USE));
}

TEST(Reason, NoLayer) {
  EXPECT_THAT(BeforeBatchNorm("c = Conv2D(x, rand[1,1,3,3]); in = Tanh(c)"),
              Leaves(v1::NO_LAYER, "in"));
  EXPECT_THAT(BeforeBatchNorm("c = Conv2D(x, rand[1,1,3,3]); in = RealDiv(rand[3], c)"),
              Leaves(v1::NO_LAYER, "in"));
  EXPECT_THAT(BeforeBatchNorm("c = Conv2D(x, rand[1,1,3,3]); in = CustomOp(c)"),
              Leaves(v1::NO_LAYER, "in"));
}

TEST(Reason, IsGivenOnceForABatchNormSpelledAsArithmetic) {
  const PassRun run = RunPasses("inference", R"(
      x = Placeholder() f32[2,3]; t = Tanh(x); v = Add(pos[3], 0.001); k = Rsqrt(v)
      scaled = Mul(t, k); fetch y = Add(scaled, rand[3]))");
  EXPECT_THAT(run, Refuses("scaled", v1::NO_LAYER, "t"));
  EXPECT_EQ(run.report.batch_norms_left(), 1);
}

TEST(Reason, ValueShared) {
  EXPECT_THAT(BeforeBatchNorm("in = Conv2D(x, rand[1,1,3,3]); fetch other = Relu(in)"),
              Leaves(v1::VALUE_SHARED));
  EXPECT_THAT(BeforeBatchNorm("c = Conv2D(x, rand[1,1,3,3]); in = Identity(c); fetch z = Relu(c)"),
              Leaves(v1::VALUE_SHARED));
}

TEST(Reason, ValueRequested) {
  EXPECT_THAT(BeforeBatchNorm("fetch in = Conv2D(x, rand[1,1,3,3])"),
              Leaves(v1::VALUE_REQUESTED, "in"));
}

TEST(Reason, ValueFed) {
  EXPECT_THAT(BeforeBatchNorm("feed in = Conv2D(x, rand[1,1,3,3])"), Leaves(v1::VALUE_FED, "in"));
}

TEST(Reason, WeightsNotConstant) {
  EXPECT_THAT(BeforeBatchNorm("w = Placeholder() f32[1,1,3,3]; in = Conv2D(x, w)"),
              Leaves(v1::WEIGHTS_NOT_CONSTANT));
  EXPECT_THAT(BeforeBatchNorm("feed w = rand[1,1,3,3]; in = Conv2D(x, w)"), IsUnchanged());
}

TEST(Reason, WeightsQuantized) {
  for (const char* weights : {"w = FakeQuantWithMinMaxArgs(rand[1,1,3,3])",
                              "q = Dequantize(quint8[1,1,3,3]{7}, -1.0, 1.0); w = Identity(q)"}) {
    EXPECT_THAT(BeforeBatchNorm(Substitute("$0; in = Conv2D(x, w)", weights), kNoValues),
                Leaves(v1::WEIGHTS_QUANTIZED));
  }
}

TEST(Reason, NotPerChannelThoughTheSizesAgree) {
  EXPECT_THAT(BeforeBatchNorm("in = Conv2D(x, rand[1,1,3,3]) data_format=NCHW"),
              Leaves(v1::NOT_PER_CHANNEL, "in"));
  EXPECT_THAT(AfterConv("y = Mul(conv, rand[3,1])"), IsUnchanged());
  EXPECT_THAT(AfterConv("y = Mul(conv, rand[3,3])"), IsUnchanged());
  EXPECT_THAT(AfterConv("y = Mul(conv, rand[1,1,1,1,3])"), IsUnchanged());
  EXPECT_THAT(
      RunPasses("fold_affine",
                "x = Placeholder() f32[3,3]; m = MatMul(x, rand[3,1]); y = Mul(m, rand[3])"),
      IsUnchanged());
}

TEST(Reason, ShapeUnknownWhateverOutputShapesClaims) {
  EXPECT_THAT(BeforeBatchNorm(R"(
      c = Conv2D(x, rand[1,1,3,3]); sizes = Placeholder() i32[4] sample=[3,3,1,3]
      in = Reshape(c, sizes) _output_shapes=[shape[3,3,1,3]])"),
              Leaves(v1::SHAPE_UNKNOWN));
}

TEST(Reason, DoesNotCommute) {
  EXPECT_THAT(BeforeBatchNorm("c = Conv2D(x, rand[1,1,3,3]); in = Relu(c)"),
              Leaves(v1::DOES_NOT_COMMUTE, "in"));
}

TEST(Reason, NotFinite) {
  EXPECT_THAT(AfterConv(R"(
      y = FusedBatchNorm(conv, rand[3], rand[3], rand[3], [1.0,0,1]) is_training=false epsilon=0)"),
              Leaves(v1::NOT_FINITE));
  EXPECT_THAT(AfterConv(R"(
      y = FusedBatchNorm(conv, rand[3], rand[3], rand[3], [1.0,-1,1]) is_training=false)"),
              Leaves(v1::NOT_FINITE));
  EXPECT_THAT(RunPasses("fold_affine", R"(
      x = Placeholder() f16[1,1,1,1] sample=f16[1,1,1,1]{0.001}; conv = Conv2D(x, f16[1,1,1,1]{1000})
      y = FusedBatchNormV3(conv, [100.0], [0.0], [0.0], [1.0]) is_training=false)"),
              Leaves(v1::NOT_FINITE));
}

TEST(Reason, IsNotNeededWhereOnlyAnotherChannelHasLargeWeights) {
  EXPECT_THAT(RunPasses("fold_affine", R"(
      x = Placeholder() f16[1,1]; m = MatMul(x, [[1000.0,1]]); y = Mul(m, [1.0,1000]))"),
              Becomes("y = MatMul(x, [[1000.0,1000]])"));
}

TEST(Reason, PrecisionLossWhereWeightsWouldVanish) {
  EXPECT_THAT(RunPasses("fold_affine", R"(
      x = Placeholder() f16[1,1,1,1] sample=f16[1,1,1,1]{30000}
      conv = Conv2D(x, f16[1,1,1,1]{0.001})
      y = FusedBatchNormV3(conv, [0.00001], [0.0], [0.0], [1.0]) is_training=false)"),
              Leaves(v1::PRECISION_LOSS));
}

TEST(Reason, TooLarge) {
  EXPECT_THAT(BeforeBatchNorm("in = Conv2D(x, f32[100000,100000,3,3]{1})", kNoValues),
              Leaves(v1::TOO_LARGE));
}

TEST(Reason, InsideFunction) {
  const PassRun run = RunPasses("inference", R"(
      function f(a: f32, w: f32) -> (y) {
        conv = Conv2D(a, w); y = FusedBatchNorm(conv, params[3]) is_training=false
      }
      function g(a: f32, w: f32) -> (a) {}
      x = Placeholder() f32[1,3,3,3]; p = Placeholder() bool[]; w = Placeholder() f32[1,1,3,3]
      fetch z = StatelessIf(p, x, w) then_branch=&f else_branch=&g)");
  ASSERT_THAT(run, Refuses("y", v1::INSIDE_FUNCTION));
  EXPECT_EQ(run.report.remarks(0).function(), "f");
  EXPECT_EQ(run.report.batch_norms_left(), 1);
}

TEST(Reason, ModeChosenAtRunTime) {
  const PassRun run = RunPasses("inference", R"(
      x = Placeholder() f32[1,3,3,3]; training = Placeholder() bool[]; v = Switch(pos[3], training)
      conv = Conv2D(x, rand[1,1,3,3]); s = Switch(conv, training)
      learn = FusedBatchNorm(s:1, v:1, v:1, v:1, v:1)
      y = FusedBatchNorm(s, v, v, v, v) is_training=false
      fetch z = Merge(y, learn))");
  EXPECT_THAT(run, Refuses("y", v1::MODE_CHOSEN_AT_RUN_TIME));
  EXPECT_EQ(run.report.batch_norms_left(), 2);
}

// Each of these is right only if it is left alone, or folded with care.
TEST(NearMisses, KeepTheirValues) {
  for (const char* rest : {
           "r = Relu(conv); y = Mul(r, pos[3])",
           "r = Relu(conv); y = Mul(r, [1.0,-2,3])",
           "r = Relu6(conv); y = Mul(r, 20.0)",
           "r = MaxPool(conv); y = Mul(r, [1.0,-2,3])",
           "p = Pad(conv, [[0,0],[1,0],[0,0],[0,0]]); y = Add(p, rand[3])",
           "p = Pad(conv, [[0,0],[0,0],[0,0],[1,0]]); y = Mul(p, rand[4])",
           "s = Sum(conv, [1]); y = Add(s, rand[3])",
           "r = Reshape(conv, [3,9]); y = Mul(r, rand[9])",
           "r = Reshape(conv, [-1]); y = Mul(r, rand[27])",
           "c = ConcatV2(conv, conv, 3); y = Mul(c, rand[6])",
           "c = ConcatV2(conv, x, 3); y = Mul(c, rand[6])",
           "a = Add(conv, x); y = Mul(a, rand[3])",
           "a = Add(conv, rand[3,3,3]); y = Mul(a, rand[3])",
           "y = Mul(conv, conv)",
           "y = RealDiv(conv, [1.0,0,2])",
           "y = Mul(conv, [1.0,inf,nan])",
           "b = BiasAdd(conv, rand[3]) data_format=NCHW; y = Mul(b, rand[3])",
           "m = Mul(conv, 9.0); i = Cast(m) DstT=i32; f = Cast(i) DstT=f32; y = Mul(f, 0.3)",
           "wide = Cast(conv) DstT=f64; y = Mul(wide, rand[3])",
           "feed m = Mul(conv, rand[3]); y = Mul(m, rand[3])",
       }) {
    EXPECT_THAT(AfterConv(rest), Succeeds());
  }
}

TEST(NearMisses, AnEinsumMayGiveAVectorOrADiagonal) {
  EXPECT_THAT(RunPasses("fold_affine", R"(
      x = Placeholder() f32[*] sample=rand[2]; e = Einsum(x, rand[2,3]) equation="...c,cd->...d"
      y = Mul(e, rand[1,3]))"),
              IsUnchanged());
  EXPECT_THAT(RunPasses("fold_affine", R"(
      x = Placeholder() f32[2,2,2]; shifted = Add(x, rand[2])
      y = Einsum(shifted, rand[2,3]) equation="aac,cd->aad")"),
              IsUnchanged());
}

TEST(NearMisses, IntegerArithmeticIsNoScale) {
  EXPECT_THAT(RunPasses("fold_affine", R"(
      x = Placeholder() i32[1,2] sample=[[3,4]]; m = MatMul(x, [[1,2],[3,5]]); y = Div(m, [2,2]))"),
              IsUnchanged());
}

}  // namespace
}  // namespace graphfold
