// What TensorFlow's kernels do that their definitions do not say.

#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using testing::AllOf;
using testing::ElementsAre;

// The interpreter follows the definitions, so the end-to-end tests judge these values.
PassRun RunUnjudged(const std::string& passes, const std::string& graph) {
  return RunPasses(passes, graph, {.compare_values = false});
}

TEST(InPlaceWrites, KeepTheOpThatMakesTheirBuffer) {
  for (const std::string op : {"InplaceAdd", "InplaceSub", "InplaceUpdate"}) {
    EXPECT_THAT(RunUnjudged("inference", R"(
        x = Placeholder() f32[1,2]; fill = Fill([4], 1.0); rows = Reshape(fill, [2,2])
        fetch y = )" + op + "(rows, [0], x) T=f32"),
                IsUnchanged());
  }
}

TEST(InPlaceWrites, KeepWhatStopsTensorFlowFromFoldingTheirBuffer) {
  EXPECT_THAT(RunUnjudged("inference", R"(
      x = Placeholder() f32[1,2]; size = Shape(x); fill = Fill(size, 1.0)
      fetch y = InplaceAdd(fill, [0], x) T=f32)"),
              IsUnchanged());
}

TEST(InPlaceWrites, KeepTheirBufferToThemselves) {
  EXPECT_THAT(RunUnjudged("merge_duplicate_nodes", R"(
      x = Placeholder() f32[1,2]; a = Neg(x); b = Neg(x)
      sum = InplaceAdd(b, [0], x) T=f32; fetch y = Mul(a, sum))"),
              IsUnchanged());
}

TEST(InPlaceWrites, KeepTheCopyThatAScalingMakes) {
  EXPECT_THAT(RunUnjudged("inference", R"(
      x = Placeholder() f32[1,3,3,2]; conv = Conv2D(x, rand[1,1,2,2])
      bn = FusedBatchNorm(conv, params[2]) is_training=false
      fetch y = InplaceAdd(bn, [0], x) T=f32)"),
              AllOf(IsUnchanged(), Refuses("bn", v1::WRITTEN_IN_PLACE)));
}

TEST(InPlaceWrites, StayInOrderWithTheReadsOfTheirBuffer) {
  EXPECT_THAT(RunUnjudged("inference", R"(
      x = Placeholder() f32[1,2]; buffer = Neg(x); early = Relu(buffer)
      sum = InplaceAdd(buffer, [0], x, ^early) T=f32
      late = Tanh(buffer, ^sum); fetch y = Mul(early, late))"),
              IsUnchanged());
}

TEST(InPlaceWrites, AreFoundInsideAFunction) {
  EXPECT_THAT(RunUnjudged("inference", R"(
      function add(a: f32, b: f32) -> (sum) _noinline=true { sum = InplaceAdd(a, [0], b) T=f32 }
      x = Placeholder() f32[1,2]; fill = Fill([2,2], 1.0)
      fetch y = PartitionedCall(fill, x) f=&add)"),
              HasNodes("fill = Fill(_, _)"));
}

TEST(Denormals, AreZeroGoingIntoAnOpAndComingOut) {
  EXPECT_THAT(RunUnjudged("fold_constants", "fetch y = Exp([-95.0, 0])").Values("y"),
              ElementsAre(0, 1));
  EXPECT_THAT(RunUnjudged("fold_constants", "fetch y = DivNoNan([1.0], f32[1]{1e-40})").Values("y"),
              ElementsAre(0));
  EXPECT_THAT(
      RunUnjudged("fold_constants", "fetch y = Greater(f64[2]{1e-310,1e-300}, 0.0)").Values("y"),
      ElementsAre(0, 1));
}

TEST(Denormals, AreZeroAsAFactor) {
  EXPECT_THAT(RunUnjudged("fold_affine", R"(
      x = Placeholder() f32[1,1]; m = MatMul(x, [[3.0]])
      tiny = Mul(m, f32[]{1e-40}); fetch y = Mul(tiny, f32[]{1e38}))"),
              Becomes("y = MatMul(x, [[0.0]])"));
}

TEST(Denormals, AreNotScaledUpIntoWeightsThatCount) {
  EXPECT_THAT(RunUnjudged("fold_affine", R"(
      x = Placeholder() f32[1,1]; m = MatMul(x, f32[1,1]{1e-40}); fetch y = Mul(m, f32[]{1e38}))"),
              Refuses("y", v1::PRECISION_LOSS));
}

TEST(LargeShifts, DoNotCancel) {
  for (const std::string shift : {"12582912.0", "8192.0"}) {
    const PassRun run = RunPasses("inference", R"(
        x = Placeholder() f32[4,2]; m = MatMul(x, rand[2,3]); biased = BiasAdd(m, rand[3])
        up = Add(biased, )" + shift + "); fetch y = Sub(up, " +
                                                   shift + ")");
    EXPECT_THAT(run, HasNodes("y = Sub(up, " + shift + ")"));
  }
}

TEST(LargeShifts, DoNotCancelAcrossAnotherOpOrAScale) {
  EXPECT_THAT(RunPasses("inference", R"(
      x = Placeholder() f32[4,2]; m = MatMul(x, rand[2,3]); up = Add(m, 12582912.0)
      flat = Reshape(up, [12]); down = Sub(flat, 12582912.0); fetch y = Mul(down, 0.25))"),
              IsUnchanged());
}

TEST(GroupedTransposedConvolutions, GetABiasForEachChannelOfEachGroup) {
  EXPECT_THAT(RunUnjudged("fold_affine", R"(
      x = Placeholder() f32[1,3,3,4]; t = Conv2DBackpropInput([1,3,3,6], rand[1,1,3,4], x)
      scaled = Mul(t, 2.0); fetch y = Add(scaled, 0.5))"),
              HasNodes("y = BiasAdd(t, f32[6])"));
}

TEST(GroupedTransposedConvolutions, GetNoBiasIfTheirChannelsAreNotKnown) {
  EXPECT_THAT(RunUnjudged("fold_affine", R"(
      x = Placeholder() f32[1,3,3,4]; sizes = Placeholder() i32[4]
      t = Conv2DBackpropInput(sizes, rand[1,1,3,4], x); fetch y = Add(t, 0.5))"),
              IsUnchanged());
}

std::string AssignsAndMeasures(const std::string& assigned_shape) {
  return "x = Placeholder() f32" + assigned_shape + R"(; v = VarHandleOp() f32[2]
      set = AssignVariableOp(v, x) dtype=f32; read = ReadVariableOp(v, ^set) dtype=f32
      fetch y = Shape(read))";
}

TEST(Variables, HaveTheirDeclaredShapeOnlyIfNoAssignmentResizesThem) {
  EXPECT_THAT(RunUnjudged("fold_constants", AssignsAndMeasures("[?]")), IsUnchanged());
  EXPECT_THAT(RunUnjudged("fold_constants", AssignsAndMeasures("[2]")).Values("y"), ElementsAre(2));
}

}  // namespace
}  // namespace graphfold
