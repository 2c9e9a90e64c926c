// The passes that spell a batch norm as arithmetic.

#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using testing::AllOf;

constexpr char kInputs[] = R"(
    x = Placeholder() f32[2,3,3,3]; gamma = rand[3]; beta = rand[3]; mean = rand[3]; variance = pos[3]
    )";

PassRun Expand(const std::string& graph) {
  return RunPasses("expand_batch_norms", kInputs + graph);
}
PassRun Lower(const std::string& graph) { return RunPasses("lower_batch_norms", kInputs + graph); }

TEST(ExpandBatchNorms, WritesOutTheFormulaWithTheDefaultEpsilon) {
  EXPECT_THAT(
      Expand("y = FusedBatchNorm(x, gamma, beta, mean, variance) is_training=false @/gpu:0"),
      Becomes(R"(
      y/Const = Const(0.0001, ^_); y/VarPlusEpsilon = Add(variance, y/Const)
      y/Inv = Rsqrt(y/VarPlusEpsilon); y/Scaled = Mul(y/Inv, gamma); y/Mul = Mul(x, y/Scaled) @/gpu:0
      y/Mul2 = Mul(mean, y/Scaled); y/Offset = Sub(beta, y/Mul2); y = Add(y/Mul, y/Offset) @/gpu:0)"));
}

TEST(ExpandBatchNorms, ReshapesTheParametersWhenChannelsComeFirst) {
  EXPECT_THAT(Expand("y = FusedBatchNormV3(x, gamma, beta, mean, variance) is_training=false "
                     "data_format=NCHW"),
              HasNodes(R"(y/NCHWShape = Const([1,-1,1,1], ^_)
                  y/NCHWShapedScale = Reshape(gamma, y/NCHWShape)
                  y/NCHWShapedOffset = Reshape(beta, y/NCHWShape)
                  y/NCHWShapedMean = Reshape(mean, y/NCHWShape)
                  y/NCHWShapedVariance = Reshape(variance, y/NCHWShape))"));
  EXPECT_THAT(Expand(R"(cube = Placeholder() f32[1,3,3,3,3]
                        y = FusedBatchNormV3(cube, params[3]) is_training=false data_format=NCDHW)"),
              HasNodes("y/NCHWShape = Const([1,-1,1,1,1], ^_)"));
}

TEST(ExpandBatchNorms, TakesParametersThatAreComputedFromConstants) {
  EXPECT_THAT(
      Expand("v = Square(mean); y = FusedBatchNorm(x, gamma, beta, mean, v) is_training=false"),
      HasNoOps({"FusedBatchNorm"}));
}

TEST(ExpandBatchNorms, LeadsToTheSameFoldAsTheFusedOp) {
  EXPECT_THAT(RunPasses("expand_batch_norms inference", R"(
      x = Placeholder() f32[1,2,2,2]; conv = Conv2D(x, rand[1,1,2,3])
      y = FusedBatchNorm(conv, params[3]) is_training=false)"),
              Becomes("conv = Conv2D(x, _); y = BiasAdd(conv, _)"));
}

TEST(LowerBatchNorms, LeavesOneMulAndOneAddWithComputedConstants) {
  const auto lowered = Becomes(R"(y_mul_param = [2.0,3]; y_add_param = [-9.0,-19]
                                  y_mul = Mul(z, y_mul_param); y = Add(y_mul, y_add_param))");
  EXPECT_THAT(Lower(R"(z = Placeholder() f32[1,2,2,2]
      fetch y = FusedBatchNorm(z, [4.0,9], [1.0,2], [5.0,7], [3.0,8]) is_training=false epsilon=1)"),
              lowered);
  EXPECT_THAT(Lower(R"(z = Placeholder() f32[1,2,2,2]
      fetch y = BatchNormWithGlobalNormalization(z, [5.0,7], [3.0,8], [1.0,2], [4.0,9]) variance_epsilon=1)"),
              lowered);
  EXPECT_THAT(
      Lower(
          R"(fetch y = BatchNormWithGlobalNormalization(x, mean, variance, beta, gamma) scale_after_normalization=false)"),
      HasNodes("y = Add(y_mul, f32[3])"));
}

TEST(LowerBatchNorms, ShapesTheConstantsWhenChannelsComeFirst) {
  EXPECT_THAT(Lower("fetch y = FusedBatchNorm(x, params[3]) is_training=false data_format=NCHW"),
              Becomes("y_mul = Mul(x, f32[3,1,1]); y = Add(y_mul, f32[3,1,1])"));
}

TEST(LowerBatchNorms, KeepsAParameterOnlyWhileSomethingReadsItAndAvoidsATakenName) {
  const PassRun run = Lower(R"(
      fetch y = FusedBatchNorm(x, gamma, beta, mean, variance) is_training=false
      fetch z = FusedBatchNorm(x, gamma, beta, beta, variance) is_training=false
      fetch y_mul = Neg(gamma))");
  EXPECT_THAT(run, HasNodes("y_mul = Neg(gamma); y = Add(y_mul_1, _); z = Add(z_mul, _)"));
  EXPECT_THAT(run.NodeNames(), testing::Not(testing::Contains("beta")));
}

class EitherSpelling : public testing::TestWithParam<const char*> {
 protected:
  static PassRun Spell(const std::string& graph, const RunOptions& options = {}) {
    return RunPasses(GetParam(), kInputs + graph, options);
  }
};
INSTANTIATE_TEST_SUITE_P(Of, EitherSpelling,
                         testing::Values("expand_batch_norms", "lower_batch_norms"),
                         [](const auto& pass) { return pass.param; });

TEST_P(EitherSpelling, RefusesWithAReason) {
  const auto leaves = [](v1::Reason reason) { return AllOf(IsUnchanged(), Refuses("y", reason)); };
  EXPECT_THAT(Spell("y = FusedBatchNorm(x, params[3])"), leaves(v1::TRAINING_MODE));
  EXPECT_THAT(Spell("y = FusedBatchNorm(x, params[3]) is_training=false; z = Neg(y:1)"),
              leaves(v1::STATISTICS_IN_USE));
  EXPECT_THAT(Spell(R"(m = Placeholder() f32[3]
                       y = FusedBatchNorm(x, gamma, beta, m, variance) is_training=false)"),
              leaves(v1::PARAMETERS_NOT_CONSTANT));
  EXPECT_THAT(Spell("y = FusedBatchNorm(x, gamma, rand[1], mean, variance) is_training=false",
                    {.compare_values = false}),
              leaves(v1::MALFORMED));
}

TEST_P(EitherSpelling, KeepsHalfDataHalf) {
  EXPECT_THAT(
      Spell("h = Cast(x) DstT=f16; fetch y = FusedBatchNormV3(h, params[3]) is_training=false"),
      HasNoOps({"FusedBatchNormV3"}));
}

TEST_P(EitherSpelling, KeepsControlEdgesToAndFromTheBatchNorm) {
  const PassRun run = Spell(R"(
      p = Placeholder() bool[]; s = Switch(p, p); yes = Identity(s:1)
      fetch y = FusedBatchNorm(x, params[3], ^yes) is_training=false; fetch z = Neg(x, ^y))");
  EXPECT_THAT(run, AllOf(HasNoOps({"FusedBatchNorm"}), HasNodes("z = Neg(x, ^y)")));
}

TEST_P(EitherSpelling, KeepsNewConstantsInsideTheLoop) {
  EXPECT_THAT(Spell(R"(
      in = Enter(x); value = Merge(in, next); go = Enter(true); again = Merge(go, stop)
      cond = LoopCond(again); s = Switch(value, cond); body = Identity(s:1)
      no = Const(false, ^body); stop = NextIteration(no); v = Const(pos[3], ^body)
      bn = FusedBatchNorm(body, v, v, v, v) is_training=false data_format=NCHW
      next = NextIteration(bn); fetch y = Exit(s))"),
              HasNoOps({"FusedBatchNorm"}));
}

TEST(LowerBatchNorms, StaysWithinTheRoundingOfTermsThatNearlyCancel) {
  EXPECT_THAT(RunPasses("lower_batch_norms", R"(
      x = Placeholder() bf16[1,1,1,1] sample=bf16[1,1,1,1]{1.5}
      fetch y = FusedBatchNormV3(x, f32[1]{1.3}, f32[1]{0.01}, f32[1]{1.5}, f32[1]{1}) is_training=false)"),
              HasNoOps({"FusedBatchNormV3"}));
}

}  // namespace
}  // namespace graphfold
