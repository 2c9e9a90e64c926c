#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

TEST(CastFloats, ComputesInFloatBetweenEndsThatKeepTheirTypes) {
  EXPECT_THAT(RunPasses("cast_floats(from=half, to=float)", R"(
      x = Placeholder() f16[2,3]; p = MatMul(x, rand[3,2]); wide = Cast(p) DstT=f32; t = Tanh(wide)
      narrow = Cast(t) DstT=f16; fetch y = Relu(narrow))"),
              Becomes(R"(x/float = Cast(x) DstT=f32; p = MatMul(x/float, f32[3,2]); t = Tanh(p)
                         y/float = Relu(t) T=f32; y = Cast(y/float) DstT=f16)"));
}

TEST(CastFloats, CastsAroundAnOpThatItCannotChange) {
  EXPECT_THAT(RunPasses("cast_floats", R"(function f(a: f16) -> (b) _noinline=true { b = Tanh(a) }
      x = Placeholder() f16[3]; n = Neg(x); c = PartitionedCall(n) f=&f; u = CustomOp(c); fetch y = Neg(u))"),
              HasNodes("n/half = Cast(n) DstT=f16; c = PartitionedCall(n/half); u = CustomOp(c); "
                       "u/float = Cast(u) SrcT=f16"));
}

TEST(CastFloats, KeepsTheTypesOfASerializedComputation) {
  EXPECT_THAT(RunPasses("cast_floats", R"(x = Placeholder() f16[3]; n = Neg(x)
      c = XlaCallModule(n) Tin=[f16] Tout=[f16]; fetch y = Neg(c))",
                        {.compare_values = false}),
              HasNodes("n/half = Cast(n) DstT=f16; c = XlaCallModule(n/half)"));
}

TEST(CastFloats, RefusesOtherTypes) {
  const std::string graph = "x = Placeholder() f32[3]; fetch y = Neg(x)";
  EXPECT_THAT(RunPasses("cast_floats(from=float, to=half)", graph), Fails("to float"));
  EXPECT_THAT(RunPasses("cast_floats(from=int8)", graph), Fails("'int8' is none of"));
}

}  // namespace
}  // namespace graphfold
