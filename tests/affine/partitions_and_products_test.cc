// Folds across splits, concats and shuffles, and into the products of attention.

#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

PassRun Fold(const std::string& graph) {
  return RunPasses("fold_affine", "x = Placeholder() f32[2,3,3,4];" + graph);
}

TEST(FoldAffine, TakesTheScalingOfEachPartOfASplit) {
  const std::string parts =
      R"(c = Conv2D(x, rand[1,1,4,4]); a = Mul(s, rand[2]); b = Sub(s:1, rand[2])
                               fetch y = Maximum(a, b); s = Split(-1, c) num_split=2)";
  EXPECT_THAT(Fold(parts), HasNodes("y = Maximum(s, s:1)"));
  EXPECT_THAT(Fold(parts + "; fetch z = Tanh(s)"), HasNodes("a = Mul(s, _)"));
  EXPECT_THAT(Fold("c = Conv2D(x, rand[1,1,4,4]); s = Split(0, c) num_split=2; fetch y = Mul(s, "
                   "rand[4]); fetch z = Tanh(s:1)"),
              IsUnchanged());
}

TEST(FoldAffine, DoesNotReachASplitByTwoOfItsOutputs) {
  const std::string split = "c = Conv2D(x, rand[1,1,4,4]); s = Split(3, c) num_split=2; ";
  EXPECT_THAT(Fold(split + "j = ConcatV2(s:1, s, 3); fetch y = Mul(j, rand[4])"), IsUnchanged());
  EXPECT_THAT(Fold(split + "j = AddV2(s, s:1); fetch y = Mul(j, 0.5)"), IsUnchanged());
}

TEST(FoldAffine, CopiesNoSharedWeightsForAPartOfASplit) {
  EXPECT_THAT(Fold(R"(w = rand[1,1,4,4]; c = Conv2D(x, w); s = Split(3, c) num_split=2
                      fetch y = Mul(s, 0.2); fetch z = Conv2D(x, w))"),
              IsUnchanged());
}

TEST(FoldAffine, GoesForwardThroughASplitAndAConcat) {
  EXPECT_THAT(
      Fold(R"(m = Mul(x, rand[4]); s = Split(3, m) num_split=2; fetch y = Conv2D(s, rand[1,1,2,1])
                      fetch z = Conv2D(s:1, rand[1,1,2,1]))"),
      HasNoOps({"Mul"}));
  EXPECT_THAT(
      Fold("m = Sub(x, rand[4]); j = ConcatV2(x, m, 3); fetch y = Conv2D(j, rand[1,1,8,2])"),
      HasNodes("j = ConcatV2(x, x, 3)"));
}

TEST(FoldAffine, StopsAtAConcatAlongAnotherAxisOrOfTheSameValueTwice) {
  EXPECT_THAT(
      Fold("m = Mul(x, rand[4]); j = ConcatV2(x, m, 1); fetch y = Conv2D(j, rand[1,1,4,2])"),
      IsUnchanged());
  EXPECT_THAT(
      Fold("m = Mul(x, rand[4]); j = ConcatV2(m, m, 3); fetch y = Conv2D(j, rand[1,1,8,2])"),
      IsUnchanged());
}

TEST(FoldAffine, CrossesAPixelShuffleAlongItsChannelsOnly) {
  const std::string shuffle =
      "c = Conv2D(x, rand[1,1,4,8]); d = DepthToSpace(c) block_size=2; fetch y = ";
  EXPECT_THAT(Fold(shuffle + "FusedBatchNormV3(d, params[2]) is_training=false"),
              HasNoOps({"FusedBatchNormV3"}));
  EXPECT_THAT(Fold(shuffle + "Mul(d, rand[6,1])"), IsUnchanged());
  EXPECT_THAT(Fold("m = Mul(x, rand[4]); d = DepthToSpace(m) block_size=2; fetch y = Conv2D(d, "
                   "rand[1,1,1,2])"),
              IsUnchanged());
}

TEST(FoldAffine, CrossesABroadcastThatLeavesTheChannels) {
  const std::string rest =
      "; p = PreventGradient(c); b = BroadcastTo(p, [2,2,3,3,2]); fetch y = Mul(b, rand[2])";
  EXPECT_THAT(Fold("c = Conv2D(x, rand[3,3,4,2])" + rest), HasNoOps({"Mul"}));
  EXPECT_THAT(Fold("c = Conv2D(x, rand[3,3,4,1])" + rest), IsUnchanged());
}

TEST(FoldAffine, TakesWeightsOnTheLeftOfAProduct) {
  for (const std::string flags : {"", "adj_x=true"}) {
    const std::string product = "p = BatchMatMulV2(rand[3,3], x) " + flags;
    EXPECT_THAT(Fold(product + "; m = Mul(p, rand[3,1]); fetch y = Sub(m, rand[3,1])"),
                Becomes("p = BatchMatMulV2(_, x); y = AddV2(p, f32[3,1])"));
    EXPECT_THAT(Fold(product + "; fetch y = Mul(p, rand[4])"), IsUnchanged());
  }
  EXPECT_THAT(Fold("m = Sub(x, rand[4]); fetch y = BatchMatMulV2(rand[2,4], m) adj_y=true"),
              HasNoOps({"Sub"}));
}

TEST(FoldAffine, MovesAttentionsScaleAndALayerNormsTermsIntoTheQuery) {
  const std::string attention =
      R"(t = Placeholder() f32[2,3,4]; g = Mul(t, rand[4]); n = AddV2(g, rand[4])
      e = Einsum(n, rand[4,3,4]) equation="abc,cde->abde"; q = AddV2(e, rand[3,4])
      k = Tanh(x); s = Einsum(q, k) equation="btnh,bsnh->bnts"; m = Mul(s, 0.25); fetch y = Softmax(m))";
  EXPECT_THAT(Fold(attention), Becomes("e = Einsum(t, _); q = AddV2(e, f32[3,4]); k = Tanh(x); m = "
                                       "Einsum(q, k); y = Softmax(m)"));
  const PassRun shared = Fold(attention + "; fetch z = Tanh(q)");
  EXPECT_THAT(shared, HasNodes("m = Mul(s, 0.25)"));
  EXPECT_THAT(shared.report.remarks(), testing::IsEmpty());
}

TEST(FoldAffine, MovesAPositiveScaleThroughARelu) {
  const std::string rest =
      "; a = AddV2(m, rand[4]); r = Relu(a); fetch y = Conv2D(r, rand[3,3,4,2]) padding=SAME";
  EXPECT_THAT(Fold("m = Mul(x, pos[4])" + rest), HasNodes("a = AddV2(x, f32[4])"));
  for (const std::string scale : {"[1.0,2,-1,2]", "[1.0,2,0,2]"})
    EXPECT_THAT(Fold("m = Mul(x, " + scale + ")" + rest), IsUnchanged());
}

TEST(FoldAffine, RemovesABiasOfZeros) {
  EXPECT_THAT(Fold("c = Conv2D(x, rand[1,1,4,2]); fetch y = BiasAdd(c, f32[2]{0})"),
              Becomes("y = Conv2D(x, _)"));
}

TEST(FoldAffine, KeepsHalfWeightsHalfAndExact) {
  const PassRun run = RunPasses("inference", R"(x = Placeholder() f32[2,64]; w = f16[64,32]{rand}
      wide = Cast(w) DstT=f32; p = MatMul(x, wide); fetch y = Mul(p, rand[32]))");
  EXPECT_THAT(run, Becomes("wide = Cast(f16[64,32]); $w = Mul(wide, f32[32]); y = MatMul(x, $w)"));
}

}  // namespace
}  // namespace graphfold
