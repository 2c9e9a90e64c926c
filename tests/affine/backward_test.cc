// What fold_affine moves into the layer before it.

#include "absl/strings/substitute.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using absl::Substitute;
using testing::AllOf;
using testing::ElementsAre;

PassRun Fold(const std::string& graph) { return RunPasses("fold_affine", graph); }

testing::Matcher<const PassRun&> IsFolded() {
  return HasNoOps({"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3",
                   "BatchNormWithGlobalNormalization", "Mul", "RealDiv", "Sub", "Neg", "Rsqrt"});
}

TEST(FoldAffine, ScalesTheWeightsAndAddsABiasUnderTheBatchNormsName) {
  const PassRun run = Fold(R"(
      x = Placeholder() f32[1,3,3,1]; w = f32[1,1,1,2]{1,10}
      conv = Conv2D(x, w)
      fetch y = FusedBatchNorm(conv, [4.0,9], [1.0,2], [5.0,7], [3.0,8]) is_training=false epsilon=1)");
  EXPECT_THAT(run, Becomes("conv = Conv2D(x, w); y = BiasAdd(conv, [-9.0,-19])"));
  EXPECT_THAT(run.Values("w"), ElementsAre(2, 30));
  EXPECT_EQ(run.report.batch_norms_folded(), 1);
  EXPECT_EQ(run.report.remarks_size(), 0);
}

struct LayerCase {
  const char* name;
  // The shape of x, the layer, and the shape of a value for each of its 6 channels.
  const char* input;
  const char* layer;
  const char* channels = "[6]";
};

// Sizes repeat on purpose, so that a wrong axis still fits.
constexpr LayerCase kLayers[] = {
    {"Conv2D", "[?,3,3,6]", "Conv2D(x, rand[2,2,6,6]) padding=SAME"},
    {"Strided", "[1,5,5,2]", "Conv2D(x, rand[2,2,2,6]) strides=[1,2,2,1]"},
    {"Dilated", "[1,5,5,2]", "Conv2D(x, rand[2,2,2,6]) dilations=[1,2,2,1]"},
    {"Grouped", "[1,2,2,6]", "Conv2D(x, rand[1,2,2,6])"},
    {"Nchw", "[1,2,6,6]", "Conv2D(x, rand[1,1,2,6]) data_format=NCHW", "[6,1,1]"},
    {"UnknownRank", "[*] sample=rand[1,2,2,2]", "Conv2D(x, rand[1,1,2,6])", "[1,1,1,6]"},
    {"Depthwise", "[1,3,3,6]", "DepthwiseConv2dNative(x, rand[2,2,6,1])"},
    {"DepthMultiplier", "[1,3,3,3]", "DepthwiseConv2dNative(x, rand[2,2,3,2])"},
    {"DepthwiseNchw", "[1,2,6,6]", "DepthwiseConv2dNative(x, rand[1,1,2,3]) data_format=NCHW",
     "[1,6,1,1]"},
    {"Conv3D", "[1,2,2,2,6]", "Conv3D(x, rand[2,1,2,6,6])"},
    {"Ncdhw", "[1,2,1,6,6]", "Conv3D(x, rand[1,1,1,2,6]) data_format=NCDHW", "[6,1,1,1]"},
    {"Transposed", "[1,2,2,6]",
     "Conv2DBackpropInput([1,4,4,6], rand[2,2,6,6], x) strides=[1,2,2,1]"},
    {"TransposedNchw", "[1,2,6,6]",
     "Conv2DBackpropInput([1,6,6,6], rand[1,1,6,2], x) data_format=NCHW", "[6,1,1]"},
    {"Transposed3D", "[1,1,2,2,6]", "Conv3DBackpropInputV2([1,2,2,2,6], rand[2,1,1,6,6], x)"},
    {"MatMul", "[6,6]", "MatMul(x, rand[6,6])"},
    {"TransposeA", "[6,6]", "MatMul(x, rand[6,6]) transpose_a=true"},
    {"TransposeB", "[6,6]", "MatMul(x, rand[6,6]) transpose_b=true"},
    {"BatchMatMul", "[2,6,6]", "BatchMatMul(x, rand[2,6,6])"},
    {"Broadcasting", "[?,6,6]", "BatchMatMulV2(x, rand[6,6])"},
    {"Adjoint", "[2,6,6]", "BatchMatMulV2(x, rand[2,6,6]) adj_y=true"},
    {"Einsum", "[2,6,6]", R"(Einsum(x, rand[6,6]) equation="abc,cd->abd")"},
    {"EinsumTransposed", "[2,6,6]", R"(Einsum(x, rand[6,6]) equation="...c,dc->...d")"},
};

class EachLayer : public testing::TestWithParam<LayerCase> {};
INSTANTIATE_TEST_SUITE_P(FoldAffine, EachLayer, testing::ValuesIn(kLayers),
                         [](const auto& layer) { return layer.param.name; });

TEST_P(EachLayer, AbsorbsAScaleAndShift) {
  const LayerCase& layer = GetParam();
  EXPECT_THAT(Fold(Substitute(R"(
      x = Placeholder() f32$0; layer = $1
      scaled = Mul(layer, rand$2); fetch y = Sub(scaled, rand$2))",
                              layer.input, layer.layer, layer.channels)),
              IsFolded());
}

constexpr char kConv[] = "x = Placeholder() f32[1,3,3,2]; conv = Conv2D(x, rand[2,2,2,3]);";

TEST(FoldAffine, KnowsEverySpellingOfABatchNorm) {
  for (const char* spelling : {
           "y = FusedBatchNorm(conv, params[3]) is_training=false",
           "y = FusedBatchNormV2(conv, params[3]) is_training=false epsilon=0.5",
           "y = FusedBatchNormV3(conv, params[3]) is_training=false epsilon=0",
           "y = FusedBatchNorm(conv, f32[3]{1}, f32[3], f32[3]{1,2}, pos[3]) is_training=false",
           "y = BatchNormWithGlobalNormalization(conv, rand[3], pos[3], rand[3], rand[3])",
           ("y = BatchNormWithGlobalNormalization(conv, rand[3], pos[3], rand[3], rand[3]) "
            "scale_after_normalization=false"),
           R"(v = Add(pos[3], 0.001); r = Rsqrt(v); k = Mul(r, rand[3]); m = Mul(rand[3], k)
              b = Sub(rand[3], m); scaled = Mul(conv, k); y = AddV2(b, scaled))",
           R"(v = Add(pos[3], 0.001); k = Rsqrt(v); m = Mul(rand[3], k); b = Neg(m)
              scaled = Mul(k, conv); y = Add(scaled, b))",
           R"(v = Add(pos[1,1,1,3], 0.001); s = Sqrt(v); centred = Sub(conv, rand[3])
              unit = RealDiv(centred, s); scaled = Mul(rand[3], unit); y = Add(scaled, rand[3]))",
           R"(s = Pow(pos[3], 0.5); centred = Sub(conv, rand[3]); y = RealDiv(centred, s))",
           R"(ones = Fill([3], 1.0); v = pos[3]; read = Identity(v)
              y = FusedBatchNorm(conv, ones, read, read, read) is_training=false)",
       }) {
    const PassRun run = Fold(kConv + std::string(spelling));
    EXPECT_THAT(run, Becomes("conv = Conv2D(x, f32[2,2,2,3]); y = BiasAdd(conv, f32[3])"));
    EXPECT_EQ(run.report.batch_norms_folded(), 1) << spelling;
  }
}

TEST(FoldAffine, ComposesAWholeChainWithTheLayersOwnBias) {
  const PassRun run = Fold(std::string(kConv) + R"(
      a = BiasAdd(conv, rand[3]); b = FusedBatchNorm(a, params[3]) is_training=false
      c = Sub(rand[3], b); d = Neg(c); e = FusedBatchNormV3(d, params[3]) is_training=false
      f = RealDiv(e, 3.0); fetch y = AddV2(0.5, f))");
  EXPECT_THAT(run, Becomes("conv = Conv2D(x, _); y = BiasAdd(conv, f32[3])"));
  EXPECT_EQ(run.report.batch_norms_folded(), 2);
}

TEST(FoldAffine, AddsNoBiasForAScaleAlone) {
  EXPECT_THAT(Fold(std::string(kConv) + "fetch y = Mul(conv, rand[3])"),
              Becomes("y = Conv2D(x, f32[2,2,2,3])"));
}

TEST(FoldAffine, LeavesTheNormalFormAlone) {
  EXPECT_THAT(Fold(std::string(kConv) + "b = BiasAdd(conv, rand[3]); fetch y = Relu(b)"),
              IsUnchanged());
}

TEST(FoldAffine, LeavesABiasBehindAnIdentityThatChangesDevice) {
  EXPECT_THAT(Fold(std::string(kConv) + "i = Identity(conv) @/cpu:0; y = BiasAdd(i, rand[3])"),
              IsUnchanged());
}

TEST(FoldAffine, GivesTheBiasTheLayersLayout) {
  EXPECT_THAT(Fold(R"(
      x = Placeholder() f32[1,2,3,3]; conv = Conv2D(x, rand[1,1,2,3]) data_format=NCHW
      fetch y = FusedBatchNorm(conv, params[3]) is_training=false data_format=NCHW)"),
              Becomes("conv = Conv2D(x, _); y = BiasAdd(conv, f32[3]) data_format=NCHW"));
  EXPECT_THAT(Fold(R"(
      x = Placeholder() f32[1,2,3,3,3]; conv = Conv3D(x, rand[1,1,1,2,3]) data_format=NCDHW
      fetch y = FusedBatchNormV3(conv, params[3]) is_training=false data_format=NCDHW)"),
              HasNodes("y = BiasAdd(conv, f32[3]) data_format=NCHW"));
}

TEST(FoldAffine, KeepsEachFloatingType) {
  for (const char* type : {"f16", "bf16", "f64"}) {
    const std::string conv =
        Substitute("x = Placeholder() $0[1,2,2,2]; conv = Conv2D(x, rand[1,1,2,3]);", type);
    const auto folded =
        Becomes(Substitute("conv = Conv2D(x, $0[1,1,2,3]); y = BiasAdd(conv, $0[3]) T=$0", type));
    EXPECT_THAT(Fold(conv + "m = Mul(conv, rand[3]); fetch y = Add(m, rand[3])"), folded);
    if (type == std::string("f64")) continue;
    EXPECT_THAT(Fold(conv + "fetch y = FusedBatchNormV3(conv, params[3]) is_training=false"),
                folded);
    EXPECT_THAT(Fold(conv + Substitute(R"(
        wide = Cast(conv) DstT=f32; bn = FusedBatchNormV3(wide, params[3]) is_training=false
        fetch y = Cast(bn) DstT=$0)",
                                       type)),
                AllOf(IsFolded(), HasNoOps({"Cast"})));
  }
}

TEST(FoldAffine, CrossesOpsThatOnlyMoveValues) {
  for (const char* between : {
           "moved = Identity(conv)",
           "moved = StopGradient(conv)",
           "s = Squeeze(conv) squeeze_dims=[1]; moved = ExpandDims(s, -2)",
           "moved = Reshape(conv, [-1,3,1,3])",
           "flat = Reshape(conv, [-1,3]); moved = Reshape(flat, [-1,1,1,3])",
           "moved = Transpose(conv, [2,0,1,3])",
           "first = Transpose(conv, [0,3,1,2]); moved = Transpose(first, [0,2,3,1])",
           "moved = BatchToSpaceND(conv, [2,1], [[0,0],[1,0]])",
       }) {
    EXPECT_THAT(Fold(Substitute(R"(
        x = Placeholder() f32[?,1,3,2]; conv = Conv2D(x, rand[1,1,2,3]); $0
        fetch y = FusedBatchNorm(moved, params[3]) is_training=false)",
                                between)),
                IsFolded());
  }
}

TEST(FoldAffine, FollowsTheChannelsThroughATranspose) {
  const std::string graph = R"(
      x = Placeholder() f32[1,3,3,2]; conv = Conv2D(x, rand[1,1,2,3]); t = Transpose(conv, [0,3,1,2])
      fetch y = FusedBatchNorm(t, params[3]) is_training=false )";
  EXPECT_THAT(Fold(graph + "data_format=NCHW"), IsFolded());
  EXPECT_THAT(Fold(graph + "data_format=NHWC"), Refuses("y", v1::NOT_PER_CHANNEL));
}

TEST(FoldAffine, FollowsTheLastAxisThroughASqueezeOfUnknownRank) {
  const std::string squeezed = R"(
      x = Placeholder() f32[?,1,1,2]; conv = Conv2D(x, rand[1,1,2,2]); s = Squeeze(conv); )";
  EXPECT_THAT(RunPasses("inference", squeezed + "fetch y = Mul(s, rand[2])"), HasNoOps({"Mul"}));
  EXPECT_THAT(RunPasses("inference", squeezed + "fetch y = Mul(s, rand[1,2])"), IsUnchanged());
}

TEST(FoldAffine, FoldsConv1D) {
  EXPECT_THAT(RunPasses("inference", R"(
      x = Placeholder() f32[?,?,2]; image = ExpandDims(x, -3); w = ExpandDims(rand[2,2,3], 0)
      conv = Conv2D(image, w); row = Squeeze(conv) squeeze_dims=[-3]; b = BiasAdd(row, rand[3])
      k = Rsqrt(pos[3]); scaled = Mul(b, k); fetch y = AddV2(scaled, rand[3]))"),
              IsFolded());
}

TEST(FoldAffine, FoldsDenseOnAnyRankWithAComputedShape) {
  EXPECT_THAT(RunPasses("inference", R"(
      x = Placeholder() f32[?,?,2]; rows = Reshape(x, [-1,2]); dense = MatMul(rows, rand[2,3])
      sizes = Shape(x); leading = GatherV2(sizes, [0,1], 0); shape = ConcatV2(leading, [3], 0)
      back = Reshape(dense, shape); k = Rsqrt(pos[3]); scaled = Mul(back, k)
      fetch y = AddV2(scaled, rand[3]))"),
              IsFolded());
}

TEST(FoldAffine, FoldsAFusedBatchNormBetweenReshapesAfterMatMul) {
  EXPECT_THAT(Fold(R"(
      x = Placeholder() f32[?,2]; dense = MatMul(x, rand[2,3]); image = Reshape(dense, [-1,1,1,3])
      bn = FusedBatchNorm(image, params[3]) is_training=false
      shape = Shape(x); rows = StridedSlice(shape, [0], [1], [1]) shrink_axis_mask=1
      sizes = Pack(rows, 3); fetch y = Reshape(bn, sizes))"),
              IsFolded());
}

// Slim reshapes back to the Shape of the layer's own output, which reads no value.
TEST(FoldAffine, IsNotStoppedByAReaderOfTheShapeAlone) {
  EXPECT_THAT(RunPasses("inference", R"(
      x = Placeholder() f32[?,2]; dense = MatMul(x, rand[2,3]); image = Reshape(dense, [-1,1,1,3])
      bn = FusedBatchNorm(image, params[3]) is_training=false
      shape = Shape(dense); fetch y = Reshape(bn, shape))"),
              IsFolded());
}

TEST(FoldAffine, SharesAScaleAmongTheLayersOfNestedConcats) {
  EXPECT_THAT(Fold(R"(
      x = Placeholder() f32[1,2,2,2]
      a = Conv2D(x, rand[1,1,2,1]); b = DepthwiseConv2dNative(x, rand[1,1,2,1])
      c = Conv2D(x, rand[1,1,2,3]); biased = BiasAdd(c, rand[3]); d = Conv2D(x, rand[1,1,2,6])
      ab = Concat(3, a, b); abc = ConcatV2(ab, biased, -1); all = ConcatV2(abc, d, 1)
      fetch y = FusedBatchNorm(all, params[6]) is_training=false)"),
              IsFolded());
}

TEST(FoldAffine, CopiesWeightsThatOthersReadAndReportsTheGrowth) {
  const PassRun run = Fold(R"(
      x = Placeholder() f32[2,30]; fetch w = rand[30,30]; read = Identity(w)
      a = MatMul(x, read); fetch ya = Mul(a, rand[30])
      b = MatMul(x, read); fetch yb = Mul(b, rand[30]); fetch yc = MatMul(x, read))");
  EXPECT_THAT(run, IsFolded());
  EXPECT_EQ(run.report.after().size().weight_bytes(), 3 * 30 * 30 * 4);
}

TEST(FoldAffine, DoesNotChangeAConstantThatIsAlsoTheData) {
  EXPECT_THAT(Fold("w = rand[3,3]; square = MatMul(w, w); fetch y = Mul(square, rand[3])"),
              Succeeds());
}

TEST(FoldAffine, FoldsUpToAValueThatIsShared) {
  EXPECT_THAT(Fold(std::string(kConv) + R"(
      bn = FusedBatchNorm(conv, params[3]) is_training=false
      fetch y = Mul(bn, rand[3]); fetch z = Relu(bn))"),
              Becomes("conv = Conv2D(x, _); bn = BiasAdd(conv, _); y = Mul(bn, _); z = Relu(bn)"));
}

TEST(FoldAffine, HandsOnDevicesAndControlEdges) {
  const PassRun run = Fold(R"(
      x = Placeholder() f32[1,2,2,2]; first = CustomOp(x); conv = Conv2D(x, rand[1,1,2,3]) @/gpu:0
      fetch y = FusedBatchNorm(conv, params[3], ^first) is_training=false @/gpu:0
      fetch after = Neg(x, ^y))");
  EXPECT_THAT(run, HasNodes("y = BiasAdd(conv, _, ^first) @/gpu:0; after = Neg(x, ^y)"));
}

// TensorFlow with oneDNN aborts on a Conv2D and a BiasAdd that wait for the same nodes.
TEST(FoldAffine, DoesNotLetTheBiasWaitForWhatItsConvolutionDoes) {
  const std::string first = "x = Placeholder() f32[1,2,2,2]; first = CustomOp(x);";
  const auto waits_once = HasNodes("conv = Conv2D(x, _, ^first); y = BiasAdd(conv, _)");
  EXPECT_THAT(Fold(first + R"(conv = Conv2D(x, rand[1,1,2,3], ^first)
                              y = FusedBatchNorm(conv, params[3], ^first) is_training=false)"),
              waits_once);
  EXPECT_THAT(RunPasses("remove_identities", first + R"(
      w = Identity(rand[1,1,2,3], ^first); b = Identity(rand[3], ^first)
      conv = Conv2D(x, w); y = BiasAdd(conv, b))"),
              waits_once);
}

TEST(FoldAffine, MakesNoCycleOfAConstantThatWaitsForTheLayer) {
  EXPECT_THAT(Fold(std::string(kConv) + R"(
      later = NoOp(^conv); k = Const(rand[3], ^later); fetch y = Mul(conv, k))"),
              Succeeds());
}

TEST(FoldAffine, KeepsABranchDeadThatOnlyAConstantTiesToIt) {
  EXPECT_THAT(Fold(std::string(kConv) + R"(
      p = Placeholder() bool[]; s = Switch(p, p); no = Identity(s); yes = Identity(s:1)
      k = Const(rand[3], ^yes); scaled = Mul(conv, k); other = Const(rand[1,2,2,3], ^no)
      fetch y = Merge(scaled, other))"),
              Succeeds());
}

}  // namespace
}  // namespace graphfold
