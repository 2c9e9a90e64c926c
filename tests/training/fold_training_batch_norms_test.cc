// The structure of the training fold, and its refusals. Its numbers need variables
// and gradients, and so are tested in TensorFlow, by e2e/test_training_fold.py.

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::Not;

constexpr char kFold[] = "fold_training_batch_norms";
constexpr char kFreeze[] = "fold_training_batch_norms(freeze_delay=5)";

PassRun Fold(const std::string& graph, const std::string& passes = kFold) {
  return RunPasses(passes, graph, {.compare_values = false});
}

// `text`, with "$" for `scope`.
std::string In(const std::string& scope, const std::string& text) {
  return absl::StrReplaceAll(text, {{"$", scope}}) + "\n";
}

// Moving averages of the values `mean` and `variance`.
std::string Averages(const std::string& scope, const std::string& mean, const std::string& variance,
                     int channels = 4) {
  return In(scope,
            absl::StrReplaceAll(
                R"(
      $/mm = VariableV2() f32[CHANNELS]; $/mm/read = Identity($/mm)
      $/mv = VariableV2() f32[CHANNELS]; $/mv/read = Identity($/mv)
      $/mm/gap = Sub($/mm/read, MEAN); $/mm/step = Mul($/mm/gap, 0.1)
      $/mv/gap = Sub($/mv/read, VARIANCE); $/mv/step = Mul(0.1, $/mv/gap)
      fetch $/mm/update = AssignSub($/mm, $/mm/step)
      fetch $/mv/update = AssignSub($/mv, $/mv/step))",
                {{"MEAN", mean}, {"VARIANCE", variance}, {"CHANNELS", absl::StrCat(channels)}}));
}

// `scope`/Relu of an unfused batch norm of a convolution of `input`.
std::string UnfusedBlock(const std::string& scope, const std::string& input, int in, int out) {
  return In(scope,
            absl::StrReplaceAll(
                R"(
      $/w = VariableV2() f32[5,5,IN_,OUT_]; $/w/read = Identity($/w)
      $/Conv2D = Conv2D(INPUT, $/w/read) padding=SAME
      $/m = Mean($/Conv2D, [0,1,2]) keep_dims=true; $/still = StopGradient($/m)
      $/squares = SquaredDifference($/Conv2D, $/still); $/v = Mean($/squares, [0,1,2]) keep_dims=true
      $/mean = Squeeze($/m) squeeze_dims=[0,1,2]; $/variance = Squeeze($/v) squeeze_dims=[0,1,2]
      $/padded = Add(0.001, $/variance); $/root = Rsqrt($/padded); $/k = Mul(rand[OUT_], $/root)
      $/scaled = Mul($/k, $/Conv2D); $/km = Mul($/k, $/mean); $/b = Sub(rand[OUT_], $/km)
      $/bn = AddV2($/b, $/scaled)
      fetch $/Relu = Relu($/bn))",
                {{"INPUT", input}, {"IN_", absl::StrCat(in)}, {"OUT_", absl::StrCat(out)}})) +
         Averages(scope, "$/mean", "$/variance", out);
}

// s/conv, of 4 channels, and what `rest` makes of it.
std::string Conv(const std::string& rest) {
  return R"(
      x = Placeholder() f32[?,4,4,3]
      w = VariableV2() f32[1,1,3,4]; w/read = Identity(w)
      s/conv = Conv2D(x, w/read)
      )" +
         rest + "\n";
}

constexpr char kStored[] = "rand[4], rand[4], rand[4], pos[4]";

std::string InferenceNormOf(const std::string& input) {
  return absl::StrCat("\nbn = FusedBatchNormV3(", input, ", ", kStored, ") is_training=false");
}

std::string TrainingConv(const std::string& rest = "") {
  return Conv(absl::StrCat("bn = FusedBatchNormV3(s/conv, ", kStored, "); fetch y = Relu(bn)")) +
         Averages("s", "bn:1", "bn:2") + rest;
}

TEST(FoldTrainingBatchNorms, ChainsTwoLayersEachWithItsOwnTerms) {
  const std::string first = "network/expanded_conv_1/conv";
  const std::string second = "network/expanded_conv_2/conv";
  const PassRun run = Fold("x = Placeholder() f32[5,16,16,3]\n" + UnfusedBlock(first, "x", 3, 3) +
                           UnfusedBlock(second, first + "/Relu", 3, 6));
  EXPECT_THAT(run, HasNodes(In(second, R"(
      $/correction_mult = Mul($/BatchNorm_Fold/ratio, $/w/read)
      $/mul_fold = Mul($/correction_mult, $/k)
      $/Conv2D_Fold = Conv2D(network/expanded_conv_1/conv/Relu, $/mul_fold) padding=SAME
      $/post_conv_mul = Mul($/Conv2D_Fold, $/BatchNorm_Fold/recip)
      $/correction_add = Add($/post_conv_mul, $/BatchNorm_Fold/zeros)
      $/add_fold = Add($/correction_add, $/b)
      $/Relu = Relu($/add_fold)
      $/bn = AddV2($/b, $/scaled))")));
  EXPECT_EQ(run.report.batch_norms_folded(), 2);
  EXPECT_EQ(run.report.batch_norms_left(), 0);
  EXPECT_THAT(run.NodeNames(), Each(Not(HasSubstr("//"))));
}

TEST(FoldTrainingBatchNorms, GivesTheSameValuesInThePlainForm) {
  EXPECT_THAT(RunPasses(kFold, R"(
      x = Placeholder() f32[1,6,6,3]
      a/conv = Conv2D(x, rand[2,2,3,4]) dilations=[1,2,2,1] @/cpu:1
      biased = BiasAdd(a/conv, rand[4])
      bn = BatchNormWithGlobalNormalization(biased, rand[4], pos[4], rand[4], rand[4]) @/cpu:2
      fetch y = Add(bn, biased))"),
              HasNodes(R"(
      a/conv_Fold = Conv2D(x, a/mul_fold) dilations=[1,2,2,1] @/cpu:1
      a/add_fold = Add(a/conv_Fold, _) @/cpu:2
      y = Add(a/add_fold, biased))"));
}

TEST(FoldTrainingBatchNorms, ShapesItsVectorsForNchwAlsoWhenWidthEqualsChannels) {
  const PassRun run = RunPasses(kFold, absl::StrCat(R"(
      x = Placeholder() f32[2,3,4,4]
      conv = Conv2D(x, rand[1,1,3,4]) data_format=NCHW
      bn = FusedBatchNorm(conv, )",
                                                    kStored, R"() data_format=NCHW is_training=false
      fetch y = Relu(bn))"));
  EXPECT_THAT(run, HasNodes("y = Relu(conv/add_fold)"));
}

TEST(FoldTrainingBatchNorms, GivesARequestedNameToAnIdentity) {
  EXPECT_THAT(Fold(Conv(absl::StrCat("fetch bn = FusedBatchNorm(s/conv, ", kStored, ")")) +
                   Averages("s", "bn:1", "bn:2") + "fetch y = Relu(bn)"),
              HasNodes(R"(
      bn = Identity(s/add_fold)
      y = Relu(s/add_fold)
      s/mm/gap = Sub(s/mm/read, bn_Unfolded:1))"));
}

TEST(FoldTrainingBatchNorms, NamesNodesAfterTheLayersThatShareAScope) {
  EXPECT_THAT(Fold(Conv(InferenceNormOf("s/conv") + absl::StrCat(R"(
      s/next = Conv2D(bn, rand[1,1,4,4])
      fetch y = FusedBatchNorm(s/next, )",
                                                                 kStored, ") is_training=false"))),
              HasNodes("s/next_Fold = Conv2D(s/conv/add_fold, s/next/mul_fold)"));
}

TEST(FoldTrainingBatchNorms, CarriesControlInputsOver) {
  EXPECT_THAT(Fold(absl::StrCat(R"(
      x = Placeholder() f32[1,4,4,3]; first = CustomOp(x); second = CustomOp(x)
      s/conv = Conv2D(x, rand[1,1,3,4], ^first)
      bn = FusedBatchNorm(s/conv, )",
                                kStored, R"(, ^second) is_training=false
      fetch y = Relu(bn))")),
              HasNodes(R"(
      s/conv_Fold = Conv2D(x, s/mul_fold, ^first)
      s/add_fold = Add(s/conv_Fold, _, ^second))"));
}

TEST(FoldTrainingBatchNorms, FreezesByAStepOfAnyIntegerType) {
  EXPECT_THAT(Fold(TrainingConv("n = VarHandleOp() i32[]"),
                   "fold_training_batch_norms(freeze_delay=5000000000, step=n)"),
              AllOf(HasNoOps({"Switch", "Merge"}), HasNodes(In("s/BatchNorm_Fold", R"(
      $/frozen/step = ReadVariableOp(n) dtype=i32
      $/frozen = GreaterEqual($/frozen/Cast, i64[]{5000000000})
      $/chosen_update = Select($/frozen, $/zero_rate, 0.1)
      s/mm/step = Mul(s/mm/gap, $/chosen_update)
      s/mv/step = Mul($/chosen_update_1, s/mv/gap))"))));
}

TEST(FoldTrainingBatchNorms, NeedsAStepOnlyToFreeze) {
  EXPECT_THAT(Fold(TrainingConv()), HasNoOps({"Select"}));
  EXPECT_THAT(Fold(TrainingConv(), "fold_training_batch_norms(is_training=false, freeze_delay=5)"),
              HasNodes("s/add_fold = Add(s/conv_Fold, _)"));
  EXPECT_THAT(Fold(TrainingConv(), kFreeze), Fails("get_or_create_global_step()"));
}

TEST(FoldTrainingBatchNorms, RejectsBadArguments) {
  EXPECT_THAT(Fold(TrainingConv(), "fold_training_batch_norms(freeze_delay=-1)"),
              Fails("give 0 or more"));
  EXPECT_THAT(Fold(TrainingConv("global_step = VariableV2() f32[]"), kFreeze),
              Fails("is float[], not an integer scalar"));
  EXPECT_THAT(Fold(TrainingConv("global_step = Placeholder() i64[1]"), kFreeze),
              Fails("not an integer scalar"));
  EXPECT_THAT(Fold(TrainingConv("global_step = Const(3, ^y)"), kFreeze),
              Fails("computed after the layer 's/conv'"));
}

TEST(FoldTrainingBatchNorms, RejectsAGraphWithAnOptimizer) {
  EXPECT_THAT(Fold(TrainingConv("descend = ApplyGradientDescent(w, 0.1, w/read)")),
              Fails("'descend' is 'ApplyGradientDescent'"));
}

TEST(FoldTrainingBatchNorms, DoesNotFoldAgainWhenTheOldResultIsTakenForAnOutput) {
  const PassRun run = Fold(Conv(InferenceNormOf("s/conv") + R"(
      fetch y = Identity(bn)
      s/mul_fold = Mul(w/read, rand[4]); fetch s/conv_Fold = Conv2D(x, s/mul_fold))"));
  EXPECT_THAT(run, AllOf(IsUnchanged(), Refuses("bn", v1::RESULT_UNUSED)));
}

TEST(FoldTrainingBatchNorms, SeesThroughTheSqueezeOfAOneDimensionalConvolution) {
  EXPECT_THAT(RunPasses(kFold, R"(
      x = Placeholder() f32[2,1,5,3]
      s/conv = Conv2D(x, rand[1,2,3,4]); rows = Squeeze(s/conv) squeeze_dims=[-3]
      biased = AddV2(rows, rand[1,1,4])
      padded = Add(pos[4], 0.001); k = Rsqrt(padded); km = Mul(rand[4], k); b = Sub(rand[4], km)
      zk = Mul(biased, k); bn = Add(zk, b); fetch y = Relu(bn))"),
              HasNodes(R"(
      s/conv_Fold = Conv2D(x, s/mul_fold); rows_Fold = Squeeze(s/conv_Fold)
      s/add_fold = Add(rows_Fold, _); y = Relu(s/add_fold))"));
}

TEST(FoldTrainingBatchNorms, SeesThroughACastAndKeepsOnlyTheLayerNarrow) {
  EXPECT_THAT(Fold(R"(
      x = Placeholder() f16[1,4,4,3]; s/conv = Conv2D(x, rand[1,1,3,4])
      wide = Cast(s/conv) DstT=f32)" +
                   InferenceNormOf("wide") + "; fetch y = Relu(bn)"),
              HasNodes(R"(
      s/mul_fold = Mul(_, _) T=f32; $narrow = Cast(s/mul_fold) DstT=f16
      s/conv_Fold = Conv2D(x, $narrow); $wide = Cast(s/conv_Fold) DstT=f32
      s/add_fold = Add($wide, _) T=f32; y = Relu(s/add_fold))"));
}

TEST(FoldTrainingBatchNorms, InlinesOnlyTheCallsThatHoldALayerOrABatchNorm) {
  const PassRun run = RunPasses(kFold, R"(
      function layer(a: f32) -> (conv) { conv = Conv2D(a, rand[1,1,3,4]) }
      function norm(a: f32) -> (bn) { bn = FusedBatchNormV3(a, params[4]) is_training=false }
      function block(a: f32) -> (c) { b = PartitionedCall(a) f=&layer; c = norm(b) }
      function activation(a: f32) -> (b) { b = Tanh(a) }
      x = Placeholder() f32[1,4,4,3]
      z = PartitionedCall(x) f=&block; fetch y = PartitionedCall(z) f=&activation)");
  EXPECT_THAT(run, HasNodes("y = PartitionedCall(_) f=&activation"));
  EXPECT_EQ(run.Count("PartitionedCall"), 1);
  EXPECT_EQ(run.report.batch_norms_folded(), 1);
  EXPECT_EQ(run.report.batch_norms_left(), 0);
}

TEST(FoldTrainingBatchNorms, IgnoresAnUnusedCopyOfALayer) {
  const PassRun run = Fold(TrainingConv(
      absl::StrCat("copy/conv = Conv2D(x, w/read); copy/bn = FusedBatchNormV3(copy/conv, ", kStored,
                   ")\n", "copy/relu = Relu(copy/bn)")));
  EXPECT_THAT(run, HasNodes("y = Relu(s/add_fold); copy/relu = Relu(copy/bn)"));
  EXPECT_EQ(run.report.batch_norms_folded(), 1);
  EXPECT_THAT(run.report.remarks(), testing::IsEmpty());
}

TEST(FoldTrainingBatchNorms, LeavesWhatIsSkipped) {
  EXPECT_THAT(Fold(TrainingConv(), "fold_training_batch_norms(skip=bn)"),
              AllOf(IsUnchanged(), Refuses("bn", v1::NOT_ATTEMPTED)));
  EXPECT_THAT(Fold(TrainingConv(), "fold_training_batch_norms(skip=b)"), Fails("skip names 'b'"));
}

struct RefusalCase {
  std::string name;
  std::string graph;
  v1::Reason reason;
  std::string blocker;
};

class TrainingFoldRefusal : public testing::TestWithParam<RefusalCase> {};

TEST_P(TrainingFoldRefusal, LeavesTheGraphAloneAndSaysWhy) {
  EXPECT_THAT(Fold(GetParam().graph),
              AllOf(IsUnchanged(), Refuses("bn", GetParam().reason, GetParam().blocker)));
}

// A batch norm in inference mode, of the node `z` that `between` defines.
std::string After(const std::string& between) {
  return Conv(between + InferenceNormOf("z") + "; fetch y = Relu(bn)");
}

// The batch norm of a MatMul, seen as `wide`, with what `rest` makes of it.
std::string Sandwich(const std::string& wide, const std::string& rest) {
  return absl::StrCat("x = Placeholder() f32[8,3]; fc = MatMul(x, rand[3,4])\n",
                      "wide = Reshape(fc, ", wide, ")", InferenceNormOf("wide"), rest);
}

std::string Unfused(const std::string& mean, const std::string& variance) {
  return absl::StrCat("\npadded = Add(", variance, ", 0.001); k = Rsqrt(padded)\n", "km = Mul(",
                      mean, ", k); b = Sub(rand[4], km); zk = Mul(s/conv, k)\n",
                      "bn = Add(zk, b); fetch y = Relu(bn)");
}

std::vector<RefusalCase> RefusalCases() {
  return {
      {"Activation", After("z = Relu(s/conv)"), v1::NO_LAYER, "z"},
      {"Residual", After("r = Placeholder() f32[?,4,4,4]; z = Add(s/conv, r)"), v1::NO_LAYER, "z"},
      {"ReshapedConvolution", After("z = Reshape(s/conv, [-1,2,8,4])"), v1::NO_LAYER, "z"},
      {"RoundedByCasts", After("h = Cast(s/conv) DstT=f16; z = Cast(h) DstT=f32"), v1::NO_LAYER,
       "h"},
      {"SqueezeOfUnnamedAxes", After("z = Squeeze(s/conv)"), v1::NOT_PER_CHANNEL, "z"},
      {"BiasAlongHeight", After("z = BiasAdd(s/conv, rand[4]) data_format=NCHW"),
       v1::NOT_PER_CHANNEL, "z"},
      {"BlocksAcrossChannels", After("z = BatchToSpaceND(s/conv, [1,1,2], [[0,0],[0,0],[2,2]])"),
       v1::NOT_PER_CHANNEL, "z"},
      {"OtherLayout", Conv(InferenceNormOf("s/conv") + " data_format=NCHW; fetch y = Relu(bn)"),
       v1::NOT_PER_CHANNEL, "s/conv"},
      {"StatisticsPerRow", Conv(Unfused("rand[4,1]", "pos[4,1]")), v1::NOT_PER_CHANNEL, "s/conv"},
      {"RowsMixedIntoChannels",
       Sandwich("[1,4,2,4]", " data_format=NCHW; fetch y = Reshape(bn, [8,4])"),
       v1::NOT_PER_CHANNEL, "wide"},
      {"NotReshapedBack", Sandwich("[8,1,1,4]", "; fetch y = Reshape(bn, [4,8])"), v1::NO_LAYER,
       "wide"},
      {"WideResultShared",
       Sandwich("[8,1,1,4]", "; fetch y = Reshape(bn, [8,4]); fetch other = Relu(bn)"),
       v1::VALUE_SHARED, "bn"},
      {"WideResultRequested",
       absl::StrReplaceAll(Sandwich("[8,1,1,4]", "; fetch y = Reshape(bn, [8,4])"),
                           {{"bn = ", "fetch bn = "}}),
       v1::VALUE_REQUESTED, "bn"},
      {"Unread", Conv(InferenceNormOf("s/conv") + "; fetch y = Relu(s/conv)"), v1::RESULT_UNUSED,
       "bn"},
      {"Fed", After("feed z = Identity(s/conv)"), v1::VALUE_FED, "z"},
      {"StatisticRequested",
       Conv(absl::StrCat("fetch fetch:1 bn = FusedBatchNorm(s/conv, ", kStored, ")")),
       v1::STATISTICS_IN_USE, "bn"},
      {"WeightsOfUnknownShape", After("any = Placeholder() f32[1,1,3,?]; z = Conv2D(x, any)"),
       v1::SHAPE_UNKNOWN, "any"},
      {"WeightsOfWrongRank", After("z = Conv2D(x, rand[3,4])"), v1::MALFORMED, "z"},
      {"QuantizedWeights", After("q = FakeQuantWithMinMaxArgs(w/read); z = Conv2D(x, q)"),
       v1::WEIGHTS_QUANTIZED, "q"},
      {"InsideABranch", After("p = Placeholder() bool[]; z = Switch(s/conv, p)"),
       v1::MODE_CHOSEN_AT_RUN_TIME, "z"},
      {"InsideALoop", After("inner = Enter(x); f = Enter(w/read); z = Conv2D(inner, f)"),
       v1::NOT_ATTEMPTED, "inner"},
      {"StatisticsChosenAtRunTime",
       Conv("p = Placeholder() bool[]; batch = Mean(s/conv, [0,1,2])\n"
            "mean = Select(p, batch, rand[4])" +
            Unfused("mean", "pos[4]")),
       v1::MODE_CHOSEN_AT_RUN_TIME, "mean"},
      {"NoMovingAverages",
       Conv(absl::StrCat("bn = FusedBatchNorm(s/conv, ", kStored, "); fetch y = Relu(bn)")),
       v1::MOVING_AVERAGES_NOT_FOUND, "bn"},
      {"TwoMovingAverages", TrainingConv(Averages("slow", "bn:1", "bn:2")),
       v1::MOVING_AVERAGES_NOT_FOUND, "bn"},
  };
}

INSTANTIATE_TEST_SUITE_P(FoldTrainingBatchNorms, TrainingFoldRefusal,
                         testing::ValuesIn(RefusalCases()),
                         [](const auto& each) { return each.param.name; });

TEST(FoldTrainingBatchNorms, FoldsAfterABranchHasEnded) {
  EXPECT_THAT(Fold(absl::StrCat(R"(
      x = Placeholder() f32[1,4,4,3]; p = Placeholder() bool[]
      fork = Switch(x, p); flipped = Neg(fork:1); joined = Merge(fork, flipped)
      s/conv = Conv2D(joined, rand[1,1,3,4]))",
                                InferenceNormOf("s/conv"), "; fetch y = Relu(bn)")),
              HasNodes("y = Relu(s/add_fold)"));
}

}  // namespace
}  // namespace graphfold
