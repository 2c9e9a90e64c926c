// Where quantizers go, and their names. e2e/test_fake_quant.py tests their numbers.

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "graphfold/tf/graph.pb.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using Sites = std::map<std::string, std::string>;

PassRun Quantize(const std::string& graph, const std::string& passes = "insert_fake_quant") {
  return RunPasses(passes, R"(
      x = Placeholder() f32[1,4,4,3]
      v = VariableV2() f32[1,1,3,3]; w = Identity(v)
      handle = VarHandleOp() f32[1,1,3,3]; u = ReadVariableOp(handle)
      )" + graph,
                   {.compare_values = false});
}

// What each quantizer reads, by its scope.
Sites SitesOf(const PassRun& run) {
  EXPECT_THAT(run, Succeeds());
  tf::GraphDef graph;
  EXPECT_TRUE(graph.ParseFromString(run.after));
  Sites sites;
  for (const tf::NodeDef& node : graph.node()) {
    absl::string_view scope = node.name();
    if (absl::ConsumeSuffix(&scope, "/FakeQuantWithMinMaxVars")) {
      sites.emplace(scope, node.input(0));
    }
  }
  return sites;
}

std::vector<std::string> LeftInFloat(const PassRun& run) {
  std::vector<std::string> lines;
  for (const v1::FloatNode& each : run.report.left_in_float()) {
    lines.push_back(absl::StrCat(each.node(), ": ", each.reason()));
  }
  return lines;
}

constexpr char kBlock[] = R"(
      a/conv = Conv2D(x, w); a/bias = BiasAdd(a/conv, rand[3]); a/relu = Relu6(a/bias)
      fetch y = Tanh(a/relu))";

TEST(InsertFakeQuant, QuantizesWeightsInTheNarrowRangeAndActivationsInTheFullOne) {
  const PassRun run = Quantize(kBlock, "insert_fake_quant(weight_bits=4, is_training=false)");
  EXPECT_THAT(run, AllOf(HasNoOps({"Min", "Select"}),
                         HasNodes(absl::StrReplaceAll(R"(
      a/weights_quant/FQ = FQ(w, a/weights_quant/min/READ, _) narrow_range=true num_bits=4
      a/conv = Conv2D(x, a/weights_quant/FQ)
      a/act_quant/FQ = FQ(a/relu, _, a/act_quant/max/READ) narrow_range=false num_bits=8
      y = Tanh(a/act_quant/FQ)
      a/weights_quant/min/Assign = AssignVariableOp(a/weights_quant/min, -6.0)
      a/act_quant/min/Assign = AssignVariableOp(a/act_quant/min, 0.0)
      a/act_quant/max/Assign = AssignVariableOp(a/act_quant/max, 6.0))",
                                                      {{"FQ", "FakeQuantWithMinMaxVars"},
                                                       {"READ", "Read/ReadVariableOp"}}))));
  EXPECT_THAT(run.report.notes(), Contains(HasSubstr("run 'init_ranges'")));
}

TEST(InsertFakeQuant, QuantizesBothSidesOfAResidualBeforeTheActivation) {
  EXPECT_EQ(
      SitesOf(Quantize(R"(
      a/b/conv = Conv2D(x, u); a/b/bias = Add(rand[3], a/b/conv)
      sum = AddV2(x, a/b/bias); relu = Relu(sum); fetch y = Tanh(relu))")),
      (Sites{{"a/b/weights_quant", "u"}, {"a/b/conv_quant", "a/b/bias"}, {"a/act_quant", "relu"}}));
}

TEST(InsertFakeQuant, QuantizesAResidualAfterALinearActivation) {
  EXPECT_EQ(SitesOf(Quantize(R"(
      a/conv = Conv2D(x, w); a/bias = BiasAdd(a/conv, rand[3]); a/linear = Identity(a/bias)
      b/sum = Add(a/linear, x); fetch y = Tanh(b/sum))")),
            (Sites{{"a/weights_quant", "w"},
                   {"a/act_quant", "a/linear"},
                   {"b/post_activation_bypass_quant", "b/sum"}}));
}

TEST(InsertFakeQuant, QuantizesBothHalvesOfASeparableConvolution) {
  EXPECT_EQ(SitesOf(Quantize(R"(
      depthwise = DepthwiseConv2dNative(x, w); pointwise = Conv2D(depthwise, u)
      relu = Relu(pointwise); fetch y = Tanh(relu))")),
            (Sites{{"weights_quant", "u"},
                   {"act_quant", "relu"},
                   {"weights_quant_1", "w"},
                   {"act_quant_1", "depthwise"}}));
}

TEST(InsertFakeQuant, QuantizesArithmeticOnQuantizedValuesUnlessAnActivationFollows) {
  EXPECT_EQ(SitesOf(Quantize(R"(
      a/conv = Conv2D(x, w); a/relu = Relu(a/conv); flat = Reshape(a/relu, [-1])
      half = Mul(flat, 0.5); more = Add(1.0, half); last = Mul(more, 2.0); fetch y = Relu(last)
      fetch apart = Mul(x, 2.0))")),
            (Sites{{"a/weights_quant", "w"},
                   {"a/act_quant", "a/relu"},
                   {"half/activation_Mul_quant", "half"},
                   {"more/activation_Add_quant", "more"}}));
}

TEST(InsertFakeQuant, QuantizesTheFoldedLayerAndNotTheOneThatFeedsTheStatistics) {
  EXPECT_EQ(SitesOf(Quantize(R"(
      a/conv = Conv2D(x, w); a/bias = BiasAdd(a/conv, rand[3])
      bn = FusedBatchNorm(a/bias, rand[3], rand[3], rand[3], pos[3]) is_training=false
      fetch y = Tanh(bn))",
                             "fold_training_batch_norms insert_fake_quant")),
            (Sites{{"a/weights_quant", "a/mul_fold"}, {"a/act_quant", "a/add_fold"}}));
}

TEST(InsertFakeQuant, GivesARequestedNameToTheQuantizedValue) {
  EXPECT_THAT(Quantize(R"(
      conv = Conv2D(x, w); fetch logits = BiasAdd(conv, rand[3]); fetch y = Softmax(logits))"),
              HasNodes(R"(
      act_quant/FakeQuantWithMinMaxVars = FakeQuantWithMinMaxVars(logits_Unquantized, _, _)
      logits = Identity(act_quant/FakeQuantWithMinMaxVars)
      y = Softmax(logits))"));
}

TEST(InsertFakeQuant, QuantizesSharedWeightsOnceAndOnlyForLayers) {
  const PassRun run = Quantize(std::string(kBlock) + R"(
      b/conv = Conv2D(x, w); fetch b/relu = Relu(b/conv); fetch penalty = L2Loss(w))");
  EXPECT_THAT(run, HasNodes(R"(
      b/conv = Conv2D(x, a/weights_quant/FakeQuantWithMinMaxVars)
      penalty = L2Loss(w))"));
}

TEST(InsertFakeQuant, SaysWhichLayersItLeft) {
  const PassRun run = Quantize(R"(
      conv = Conv2D(x, w); same = Identity(conv)
      bn = FusedBatchNorm(same, rand[3], rand[3], rand[3], pos[3]); fetch y = Relu(bn))");
  EXPECT_THAT(run, IsUnchanged());
  EXPECT_THAT(run.report.notes(), Contains(HasSubstr("left 'conv' alone")));
}

TEST(InsertFakeQuant, LeavesConstantWeightsAndBranchesAlone) {
  EXPECT_THAT(Quantize(R"(
      fixed = Conv2D(x, rand[1,1,3,3]); fetch y = Relu(fixed)
      p = Placeholder() bool[]; fork = Switch(x, p)
      conv = Conv2D(fork:1, w); relu = Relu(conv); fetch z = Merge(fork, relu))"),
              IsUnchanged());
}

TEST(InsertFakeQuant, WaitsForTheStep) {
  EXPECT_THAT(Quantize(std::string(kBlock) + "; global_step = Placeholder() i64[]",
                       "insert_fake_quant(quant_delay=7)"),
              HasNodes(R"(
      a/weights_quant/activate_quant = GreaterEqual(global_step, i64[]{7})
      a/act_quant/delayed_quant = Select(a/weights_quant/activate_quant, _, a/relu)
      y = Tanh(a/act_quant/delayed_quant))"));
}

TEST(InsertFakeQuant, ListsWhatOnlyTheOtherPlacementRounds) {
  EXPECT_THAT(LeftInFloat(Quantize(R"(
      conv = Conv2D(x, w); relu = Relu(conv); fetch y = Mean(relu, [1,2]))")),
              ElementsAre("y: Only placement=tflite has a quantizer for it."));
}

TEST(InsertFakeQuant, QuantizesALayerInsideAFunction) {
  EXPECT_EQ(SitesOf(Quantize(R"(
      function block(a: f32, h: resource) -> (relu) {
        read = ReadVariableOp(h) dtype=f32; conv = Conv2D(a, read); relu = Relu(conv)
      }
      call = StatefulPartitionedCall(x, handle) f=&block; fetch y = Tanh(call))")),
            (Sites{{"call/weights_quant", "call/read"}, {"call/act_quant", "call/relu"}}));
}

TEST(InsertFakeQuant, IgnoresAnUnusedCopyOfALayer) {
  EXPECT_EQ(SitesOf(Quantize(absl::StrCat(kBlock, "; b/conv = Conv2D(x, w); b/r = Relu(b/conv)"))),
            (Sites{{"a/weights_quant", "w"}, {"a/act_quant", "a/relu"}}));
}

TEST(InsertFakeQuant, RejectsBadArguments) {
  EXPECT_THAT(Quantize(kBlock, "insert_fake_quant(quant_delay=1)"), Fails("step="));
  EXPECT_THAT(Quantize(kBlock, "insert_fake_quant(quant_delay=-1)"), Fails("give 0 or more"));
  EXPECT_THAT(Quantize(kBlock, "insert_fake_quant(weight_bits=1)"), Fails("from 2 to 16"));
  EXPECT_THAT(Quantize(kBlock, "insert_fake_quant(activation_bits=17)"), Fails("from 2 to 16"));
  EXPECT_THAT(Quantize(kBlock, "insert_fake_quant(placement=lite)"), Fails("contrib or tflite"));
  EXPECT_THAT(Quantize(kBlock, "insert_fake_quant(skip=a/con)"), Fails("skip names 'a/con'"));
  EXPECT_THAT(Quantize(std::string(kBlock) + "; go = ResourceApplyGradientDescent(handle, 0.1, u)"),
              Fails("already has an optimizer"));
}

constexpr char kTraining[] = "insert_fake_quant(placement=tflite)";
constexpr char kInference[] = "insert_fake_quant(placement=tflite, is_training=false)";

TEST(TflitePlacement, RoundsInputsAndWhatEachKernelGives) {
  const PassRun run = Quantize(R"(
      padded = Pad(x, [[0,0],[1,1],[1,1],[0,0]])
      conv = Conv2D(padded, u); bias = BiasAdd(conv, rand[3]); relu = Relu6(bias)
      pool = MaxPool(relu) ksize=[1,3,3,1]; joined = ConcatV2(pool, x, 3)
      mean = Mean(joined, [1,2]); dense = MatMul(mean, rand[6,2]); fetch y = Identity(dense))",
                               kTraining);
  EXPECT_EQ(SitesOf(run), (Sites{{"x/act_quant", "x"},
                                 {"conv/weights_quant", "u"},
                                 {"relu/act_quant", "relu"},
                                 {"joined/act_quant", "joined"},
                                 {"mean/act_quant", "mean"},
                                 {"dense/weights_quant", "dense/arg1"},
                                 {"dense/act_quant", "dense"}}));
  EXPECT_THAT(LeftInFloat(run), IsEmpty());
}

TEST(TflitePlacement, GivesAPoolAndAResizeTheRangeOfTheirInput) {
  EXPECT_THAT(Quantize(R"(
      pool = AvgPool(x) ksize=[1,2,2,1]; big = ResizeBilinear(pool, [6,6]); fetch y = Identity(big))",
                       kInference),
              HasNodes(absl::StrReplaceAll(
                  R"(
      pool/act_quant/FQ = FQ(pool, x/act_quant/min/READ, x/act_quant/max/READ)
      big/act_quant/FQ = FQ(big, x/act_quant/min/READ, x/act_quant/max/READ))",
                  {{"FQ", "FakeQuantWithMinMaxVars"}, {"READ", "Read/ReadVariableOp"}})));
}

TEST(TflitePlacement, RoundsFinalProbabilitiesToTheirFixedRangeButNotForALoss) {
  const std::string graph = "p = Softmax(x); fetch y = Identity(p)";
  EXPECT_THAT(Quantize(graph, kInference), HasNodes(R"(
      p/act_quant/FakeQuantWithMinMaxVars = FakeQuantWithMinMaxVars(p, 0.0, 0.99609375))"));
  EXPECT_EQ(SitesOf(Quantize(graph, kTraining)), (Sites{{"x/act_quant", "x"}}));
}

TEST(TflitePlacement, AddsNoQuantizerForADropoutOrWhatOnlyALossReads) {
  EXPECT_EQ(SitesOf(Quantize(R"(
      d/scaled = Mul(x, 2.0); d/draw = RandomUniform([1,4,4,3]) dtype=f32
      d/keep = GreaterEqual(d/draw, 0.5); d/out = SelectV2(d/keep, d/scaled, 0.0)
      relu = Relu(d/out); fetch y = Identity(relu); size = Abs(relu); penalty = Sum(size, [0]))",
                             kTraining)),
            (Sites{{"x/act_quant", "x"}, {"relu/act_quant", "relu"}}));
}

TEST(TflitePlacement, RespellsOpsWithoutAnInt8Kernel) {
  const PassRun run = Quantize(R"(
      bn = FusedBatchNormV3(x, params[3]) is_training=false
      third = RealDiv(bn, 3.0); minus = Neg(third); squared = Square(minus)
      elu = Elu(squared); fetch y = Identity(elu))",
                               kInference);
  EXPECT_THAT(run, HasNodes("third = Mul(_, _); minus = Mul(_, -1.0); elu = AddV2(_, _)"));
  EXPECT_THAT(LeftInFloat(run), IsEmpty());
}

TEST(TflitePlacement, RoundsAGeluOnlyAtItsEnd) {
  const PassRun run = Quantize(R"(
      half = Mul(0.5, x); scaled = RealDiv(x, 1.4142135); erf = Erf(scaled); sum = AddV2(1.0, erf)
      gelu = Mul(half, sum); fetch y = Identity(gelu))",
                               kInference);
  EXPECT_EQ(SitesOf(run), (Sites{{"x/act_quant", "x"}, {"gelu/act_quant", "gelu"}}));
  EXPECT_THAT(LeftInFloat(run), IsEmpty());
}

TEST(TflitePlacement, TakesNoOtherPowerForAGelu) {
  EXPECT_THAT(LeftInFloat(Quantize("p = Pow(x, 1.5); fetch y = Mul(x, p)", kInference)),
              ElementsAre("p: TFLite has no int8 kernel for it."));
}

TEST(TflitePlacement, RoundsTheWeightsOfAnEinsum) {
  EXPECT_THAT(Quantize(R"(
      z = Einsum(x, u) equation="abcd,efdg->abcg"; fetch y = Identity(z))",
                       kInference),
              HasNodes("z = Einsum(_, z/weights_quant/FakeQuantWithMinMaxVars)"));
}

TEST(TflitePlacement, KeepsAVarianceAndItsInverseRootInFloat) {
  const PassRun run = Quantize(R"(
      squares = Mul(x, x); variance = Mean(squares, [3]) keep_dims=true
      padded = AddV2(variance, 0.001); root = Rsqrt(padded); z = Mul(x, root)
      relu = Relu(z); fetch y = Identity(relu))",
                               kTraining);
  EXPECT_EQ(SitesOf(run), (Sites{{"z/act_quant", "z"}, {"relu/act_quant", "relu"}}));
  EXPECT_THAT(LeftInFloat(run), AllOf(SizeIs(5), Each(HasSubstr("needs its small values"))));
}

TEST(TflitePlacement, ListsWhatStaysInFloatAndRoundsAfterIt) {
  const PassRun run = Quantize(R"(
      a/conv = Conv2D(x, u); soft = Softplus(a/conv); relu = Relu(soft); fetch y = Identity(relu))",
                               "insert_fake_quant(placement=tflite, skip=a)");
  EXPECT_EQ(SitesOf(run), (Sites{{"soft/act_quant", "soft"}, {"relu/act_quant", "relu"}}));
  EXPECT_THAT(LeftInFloat(run), ElementsAre("a/conv: It is skipped on request.",
                                            "soft: TFLite has no int8 kernel for it."));
}

}  // namespace
}  // namespace graphfold
