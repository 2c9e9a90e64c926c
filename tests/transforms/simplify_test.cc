// Each rule of simplify_arithmetic and of the passes that merge nodes, and its near misses.

#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

PassRun Arithmetic(const std::string& graph) {
  return RunPasses("simplify_arithmetic", "x = Placeholder() f32[?,3];" + graph);
}

TEST(SimplifyArithmetic, RemovesNeutralOperands) {
  EXPECT_THAT(Arithmetic(R"(a = AddV2(0.0, x); b = Mul(a, f32[3]{1}); c = Sub(b, 0.0)
                            d = RealDiv(c, 1.0); fetch y = Tanh(d))"),
              Becomes("y = Tanh(x)"));
}

TEST(SimplifyArithmetic, KeepsOperandsThatAreNotNeutral) {
  for (const char* node : {"Sub(0.0, x)", "RealDiv(1.0, x)", "Mul(x, 0.0)", "Mul(x, [1.0,1,2])",
                           "AddV2(x, f32[2,1,3]{0})", "AddV2(x, f32[2,3]{0})"}) {
    EXPECT_THAT(Arithmetic(std::string("fetch y = ") + node), IsUnchanged()) << node;
  }
  EXPECT_THAT(Arithmetic("v = VariableV2() f32[3]; read = Identity(v); fetch y = AddV2(read, 0.0)"),
              IsUnchanged());
}

TEST(SimplifyArithmetic, RemovesGradientBarriersButNoInput) {
  EXPECT_THAT(Arithmetic("a = StopGradient(x); b = PreventGradient(a); fetch y = Tanh(b)"),
              Becomes("y = Tanh(x)"));
  EXPECT_THAT(Arithmetic("feed a = StopGradient(x); fetch y = Tanh(a)"), IsUnchanged());
}

TEST(SimplifyArithmetic, RemovesCastsOnlyIfTheyLoseNothing) {
  EXPECT_THAT(Arithmetic("a = Cast(x) DstT=f64; b = Cast(a) DstT=f32; fetch y = Cast(b) DstT=f32"),
              HasNoOps({"Cast"}));
  for (const std::string type : {"f16", "i32"})
    EXPECT_THAT(Arithmetic("a = Cast(x) DstT=" + type + "; fetch y = Cast(a) DstT=f32"),
                IsUnchanged());
}

TEST(SimplifyArithmetic, JoinsClampsThatComeToARelu) {
  EXPECT_THAT(Arithmetic("a = Relu(x); b = Minimum(6.0, a); fetch y = Maximum(b, 0.0)"),
              Becomes("y = Relu6(x)"));
  EXPECT_THAT(Arithmetic("a = Maximum(x, -1.0); fetch y = Relu(a)"), Becomes("y = Relu(x)"));
  EXPECT_THAT(Arithmetic("a = Relu(x); fetch y = Minimum(a, 0.5)"), IsUnchanged());
  EXPECT_THAT(Arithmetic("a = Minimum(x, -1.0); fetch y = Relu(a)"), IsUnchanged());
  EXPECT_THAT(Arithmetic("fetch a = Relu(x); fetch y = Minimum(a, 6.0)"), IsUnchanged());
}

TEST(SimplifyArithmetic, SpellsGeluWithErf) {
  for (const std::string argument :
       {"n = Neg(x); s = Mul(n, 0.70710678)", "s = RealDiv(x, -1.41421356)"}) {
    EXPECT_THAT(Arithmetic(argument + "; e = Erfc(s); half = Mul(0.5, x); fetch y = Mul(half, e)"),
                HasNoOps({"Erfc", "Neg"}));
  }
}

TEST(SimplifyArithmetic, KeepsAnErfcThatIsNoGelu) {
  const std::string erfc = "s = Mul(x, -0.70710678); e = Erfc(s); ";
  for (const char* rest : {"fetch y = Log(e)", "t = Exp(x); fetch y = Mul(t, e)",
                           "fetch y = Mul(x, e); fetch z = Log(e)"}) {
    EXPECT_THAT(Arithmetic(erfc + rest), IsUnchanged()) << rest;
  }
  EXPECT_THAT(Arithmetic("s = Mul(x, 9.0); e = Erfc(s); fetch y = Mul(x, e)"), IsUnchanged());
}

PassRun Squares(const std::string& difference) {
  return Arithmetic("m = Mean(x, [1]) keep_dims=true; fetch y = SquaredDifference(x, m);" +
                    difference);
}

TEST(SimplifyArithmetic, SquaresADifferenceThatIsThereAlready) {
  EXPECT_THAT(Squares("fetch d = Sub(x, m)"), HasNodes("y = Square(d)"));
  EXPECT_THAT(Squares("fetch d = Sub(m, x)"), HasNodes("y = Square(d)"));
}

TEST(SimplifyArithmetic, SquaresNoOtherDifference) {
  for (const char* difference : {"fetch d = Sub(m, m)", "fetch d = Sub(x, m, ^y)",
                                 "feed d = Sub(x, m) sample=f32[2,3]{rand}; fetch z = Neg(d)"}) {
    EXPECT_THAT(Squares(difference), HasNodes("y = SquaredDifference(x, m)")) << difference;
  }
}

TEST(SimplifyArithmetic, RemovesOnlyAnAssertThatHolds) {
  const std::string rest = ", x) T=[f32]; fetch y = Tanh(x, ^check)";
  EXPECT_THAT(Arithmetic("check = Assert(true" + rest), HasNoOps({"Assert"}));
  EXPECT_THAT(Arithmetic("check = Assert(false" + rest), IsUnchanged());
}

TEST(SimplifyArithmetic, JoinsCastsWhoseMiddleTypeHoldsEveryValue) {
  EXPECT_THAT(Arithmetic("a = Cast(x) DstT=f64; fetch y = Cast(a) DstT=f16"),
              Becomes("y = Cast(x) DstT=f16"));
  EXPECT_THAT(Arithmetic("a = Cast(x) DstT=f16; fetch y = Cast(a) DstT=f64"), IsUnchanged());
}

TEST(SimplifyArithmetic, SeesThroughValuesThatAreUniform) {
  EXPECT_THAT(
      Arithmetic(R"(z = ZerosLike(x); one = AddV2(z, 1.0); p = Cast(one) DstT=bool; n = Neg(x)
                            s = SelectV2(p, n, x); b = Sub(s, z); fetch y = Mul(b, one))"),
      Becomes("n = Neg(x); y = Identity(n)"));
  EXPECT_THAT(Arithmetic("m = Mean(x, [0]); one = OnesLike(x); fetch y = Mul(m, one)"),
              IsUnchanged());
  EXPECT_THAT(Arithmetic("m = Mean(x, [0]); fetch y = SelectV2(true, m, x)"), IsUnchanged());
}

TEST(SimplifyArithmetic, RemovesOneSmallNumberBeforeASoftmax) {
  EXPECT_THAT(Arithmetic("a = AddV2(x, 0.5); fetch y = Softmax(a)"), Becomes("y = Softmax(x)"));
  for (const std::string shift : {"[0.5,0,0]", "-100000000.0"})
    EXPECT_THAT(Arithmetic("a = AddV2(x, " + shift + "); fetch y = Softmax(a)"), IsUnchanged());
}

TEST(RespellLayerNorms, AppliesGammaLastUnlessItsProductIsShared) {
  const std::string norm =
      R"(x = Placeholder() f32[2,3]; mean = Mean(x, [1]) keep_dims=true; c = Sub(x, mean)
      s = Square(c); v = Mean(s, [1]) keep_dims=true; r = Rsqrt(v); inv = Mul(r, rand[3]); fetch y = Mul(c, inv))";
  EXPECT_THAT(RunPasses("respell_layer_norms", norm),
              HasNodes("$n = Mul(c, r); y = Mul($n, f32[3])"));
  EXPECT_THAT(RunPasses("respell_layer_norms", norm + "; fetch z = Neg(inv)"), IsUnchanged());
}

TEST(MergeDuplicateNodes, MergesWholeTowersWithoutMergingTheirConstants) {
  const std::string pass = "merge_duplicate_nodes(constants=false)";
  const std::string towers =
      R"(x = Placeholder() f32[2]; a = Mul(x, [2.0,3]); b = Tanh(a); c = Neg(b)
      e = Tanh(d); f = Neg(e); fetch y = AddV2(c, f); fetch z = Sub(y, [2.0,3]); d = Mul(x, )";
  EXPECT_THAT(RunPasses(pass, towers + "[2.0,3])"),
              HasNodes("y = AddV2(c, c); z = Sub(y, z/arg1)"));
  EXPECT_THAT(RunPasses(pass, towers + "[2.0,4])"), IsUnchanged());
}

TEST(RemoveIdentities, DropsOnlyTheResultsOfACallThatNeedNotRun) {
  EXPECT_THAT(RunPasses("remove_identities", R"(x = Placeholder() f32[2]; unread = Neg(x)
      checked = CheckNumerics(x) message=bad; all = IdentityN(unread, checked, x); fetch y = Tanh(all:2))"),
              Becomes("checked = CheckNumerics(x); all = IdentityN(checked, x); y = Tanh(all:1)"));
}

}  // namespace
}  // namespace graphfold
