// Each rule of simplify_arithmetic and simplify_layout, and its near misses.

#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

PassRun Arithmetic(const std::string& graph) {
  return RunPasses("simplify_arithmetic", "x = Placeholder() f32[?,3];" + graph);
}

PassRun Layout(const std::string& graph) {
  return RunPasses("simplify_layout", "x = Placeholder() f32[?,4,4,2];" + graph);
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

TEST(SimplifyArithmetic, RemovesOnlyAnAssertThatHolds) {
  const std::string rest = ", x) T=[f32]; fetch y = Tanh(x, ^check)";
  EXPECT_THAT(Arithmetic("check = Assert(true" + rest), HasNoOps({"Assert"}));
  EXPECT_THAT(Arithmetic("check = Assert(false" + rest), IsUnchanged());
}

TEST(SimplifyLayout, RemovesWhatRearrangesNothing) {
  EXPECT_THAT(Layout(R"(a = Pad(x, i32[4,2]{0}); b = Tile(a, [1,1,1,1]); c = Reshape(b, [-1,4,4,2])
                        d = Slice(c, [0,0,0,0], [-1,4,-1,2]); e = Transpose(d, [0,1,2,3])
                        fetch y = Tanh(e))"),
              Becomes("y = Tanh(x)"));
}

TEST(SimplifyLayout, KeepsWhatOnlyKeepsTheShape) {
  EXPECT_THAT(Layout("fetch y = Transpose(x, [0,2,1,3])"), IsUnchanged());
  EXPECT_THAT(Layout("fetch y = StridedSlice(x, [0,0], [0,0], [1,-1]) begin_mask=3 end_mask=3"),
              IsUnchanged());
}

TEST(SimplifyLayout, JoinsReshapesUnlessTheFirstIsNeeded) {
  EXPECT_THAT(Layout("a = ExpandDims(x, 1); b = Reshape(a, [-1,8]); fetch y = Reshape(b, [-1,2])"),
              Becomes("y = Reshape(x, [-1,2])"));
  EXPECT_THAT(Layout("fetch b = Reshape(x, [-1,8]); fetch y = Reshape(b, [-1,2])"), IsUnchanged());
}

TEST(SimplifyLayout, WritesOneUnknownSizeAsMinusOne) {
  const std::string batch = "shape = Shape(x); n = Slice(shape, [0], [1]); ";
  EXPECT_THAT(Layout(batch + "s = ConcatV2(n, [16,2], 0); fetch y = Reshape(x, s)"),
              Becomes("y = Reshape(x, [-1,16,2])"));
  EXPECT_THAT(Layout(batch + "s = ConcatV2(n, n, [-1], 0); fetch y = Reshape(x, s)"),
              IsUnchanged());
}

TEST(SimplifyLayout, JoinsTransposes) {
  EXPECT_THAT(Layout("a = Transpose(x, [0,3,1,2]); fetch y = Transpose(a, [0,1,3,2])"),
              Becomes("y = Transpose(x, [0,3,2,1])"));
  EXPECT_THAT(Layout("a = Transpose(x, [0,3,1,2]); b = Transpose(a, [0,2,3,1]); fetch y = Tanh(b)"),
              Becomes("y = Tanh(x)"));
}

TEST(SimplifyLayout, MergesAPadThatAddsWhatSameWould) {
  EXPECT_THAT(Layout(R"(p = Pad(x, [[0,0],[0,1],[0,1],[0,0]])
                        fetch y = Conv2D(p, rand[3,3,2,2]) strides=[1,2,2,1])"),
              Becomes("y = Conv2D(x, _) padding=SAME"));
  const std::string pad = "p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); fetch y = ";
  for (const char* reader : {"Conv2D(p, rand[3,3,2,2]) strides=[1,2,2,1]",
                             "Conv2D(p, rand[2,2,2,2])", "MaxPool(p) ksize=[1,3,3,1]"}) {
    EXPECT_THAT(Layout(pad + reader), IsUnchanged()) << reader;
  }
}

}  // namespace
}  // namespace graphfold
