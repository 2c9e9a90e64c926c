// The structure that the table of spellings leaves. tests/e2e/test_runtime_faults.py shows in
// TensorFlow why each row is needed.

#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

// It changes none of these graphs, so that the table alone is seen.
constexpr char kAnyPass[] = "remove_device";

const std::string kStatistics = R"(
    x = Placeholder() f32[2,3,4]
    mean = Mean(x, [-1]) keep_dims=true
    squares = SquaredDifference(x, mean)
    variance = Mean(squares, [-1]) keep_dims=true
    padded = AddV2(variance, 0.25)
    rsqrt = Rsqrt(padded)
    gamma = rand[4]
    beta = rand[4]
    )";

TEST(LayerNorm, IsCentredInEachSpelling) {
  for (const char* spelling : {
           "a = Mul(x, inv); b = Mul(mean, inv); c = Sub(beta, b); fetch y = AddV2(a, c)",
           "a = Mul(inv, x); b = Mul(inv, mean); c = Sub(beta, b); fetch y = Add(c, a)",
           "a = Mul(x, inv); b = Mul(mean, inv); c = Sub(b, beta); fetch y = Sub(a, c)",
           "a = Mul(x, inv); n = Neg(mean); b = Mul(n, inv); c = AddV2(b, beta)\n"
           "fetch y = AddV2(a, c)",
           "a = Mul(x, inv); i = Identity(inv); b = Mul(mean, i); n = Neg(b); c = AddV2(beta, n)\n"
           "fetch y = AddV2(a, c)",
           "a = Mul(x, inv); i = Mul(gamma, rsqrt); b = Mul(mean, i); c = Sub(beta, b)\n"
           "fetch y = AddV2(a, c)",
       }) {
    const PassRun run = RunPasses(kAnyPass, kStatistics + "inv = Mul(rsqrt, gamma)\n" + spelling);
    EXPECT_THAT(run, HasNodes(R"(
        y/centred = Sub(x, mean)
        y/normalized = Mul(y/centred, rsqrt)
        y/scaled = Mul(y/normalized, gamma)
        y = AddV2(y/scaled, beta))"))
        << spelling;
    EXPECT_EQ(run.Count("Mul"), 2) << spelling;
  }
}

TEST(LayerNorm, NeedsNeitherGammaNorBeta) {
  EXPECT_THAT(RunPasses(kAnyPass, kStatistics + R"(
      a = Mul(x, rsqrt); b = Mul(mean, rsqrt); fetch y = Sub(a, b))"),
              HasNodes("y/centred = Sub(x, mean); y = Mul(y/centred, rsqrt)"));
}

TEST(LayerNorm, KeepsWhatIsRequestedAndWhatItWaitedFor) {
  EXPECT_THAT(RunPasses(kAnyPass, kStatistics + R"(
      check = CustomOp(x)
      fetch a = Mul(x, rsqrt); b = Mul(mean, rsqrt, ^check); fetch y = Sub(a, b))"),
              HasNodes("a = Mul(x, rsqrt); y = Mul(y/centred, rsqrt, ^check)"));
}

TEST(LayerNorm, StillReadsAPartThatIsFed) {
  EXPECT_THAT(RunPasses(kAnyPass, kStatistics + R"(
      a = Mul(x, rsqrt); feed b = Mul(mean, rsqrt); fetch y = Sub(a, b))"),
              HasNodes("y/unfused = Snapshot(b); y = Sub(a, y/unfused)"));
}

TEST(LayerNorm, LeavesNearMissesAlone) {
  for (const char* spelling : {
           "a = Mul(x, rsqrt); b = Mul(mean, rsqrt); fetch y = AddV2(a, b)",
           "a = Mul(x, rsqrt); b = Mul(mean, rsqrt); fetch y = Sub(b, a)",
           "a = Mul(x, rsqrt); b = Mul(mean, gamma); fetch y = Sub(a, b)",
           "v = VariableV2() f32[4]; read = Identity(v); inv = Mul(rsqrt, read)\n"
           "a = Mul(x, inv); b = Mul(mean, inv); fetch y = Sub(a, b)",
       }) {
    EXPECT_THAT(RunPasses(kAnyPass, kStatistics + spelling), IsUnchanged()) << spelling;
  }
}

TEST(GroupedConvolution, GetsItsFoldedBiasAsASumAlongTheChannels) {
  EXPECT_THAT(RunPasses("inference", R"(
      x = Placeholder() f32[1,4,6,6]
      conv = Conv2D(x, rand[1,1,2,6]) data_format=NCHW
      fetch y = FusedBatchNormV3(conv, params[6]) is_training=false data_format=NCHW)"),
              Becomes("conv = Conv2D(x, f32[1,1,2,6]); y = AddV2(conv, f32[6,1,1])"));
}

TEST(GroupedConvolution, HasAVaryingBiasReshaped) {
  EXPECT_THAT(RunPasses(kAnyPass, R"(
      x = Placeholder() f32[1,4,6,6]
      bias = Placeholder() f32[6]
      conv = Conv2D(x, rand[1,1,2,6]) data_format=NCHW
      fetch y = BiasAdd(conv, bias) data_format=NCHW)"),
              HasNodes("y/bias = Reshape(bias, [-1,1,1]); y = AddV2(conv, y/bias)"));
}

TEST(GroupedConvolution, IsToldFromAPlainOne) {
  const PassRun run = RunPasses(kAnyPass, R"(
      x = Placeholder() f32[1,3,3,4]
      a = Conv2D(x, rand[1,1,4,6]); b = BiasAdd(a, rand[6]); c = Relu(b)
      d = Conv2D(c, rand[1,1,6,6]); e = BiasAdd(d, rand[6])
      f = Conv2D(e, rand[1,1,3,6]); fetch y = BiasAdd(f, rand[6]))");
  EXPECT_THAT(run, HasNodes("b = BiasAdd(a, _); e = BiasAdd(d, _); y = AddV2(f, _)"));
}

TEST(SwappableBias, StaysWhereTheSwapIsSoundOrIsNotMade) {
  for (const std::string offset : {"rand[1,3,3,4]", "rand[3,3,1]", "rand[1]"}) {
    EXPECT_THAT(RunPasses(kAnyPass, R"(
        x = Placeholder() f32[1,3,3,4]
        biased = BiasAdd(x, rand[4])
        fetch y = AddV2(biased, )" + offset +
                                        ")"),
                IsUnchanged());
  }
}

TEST(DepthwisePadding, IsSplitOffOnlyBeforeABias) {
  const std::string layer = R"(
      x = Placeholder() f32[1,3,3,2]
      conv = DepthwiseConv2dNative(x, rand[2,2,2,1]) )"
                            "padding=EXPLICIT explicit_paddings=[0,0,1,0,0,1,0,0]\n";
  EXPECT_THAT(RunPasses(kAnyPass, layer + "fetch y = Relu(conv)"), IsUnchanged());
  EXPECT_THAT(RunPasses(kAnyPass, layer + "fetch y = BiasAdd(conv, rand[2])"), Becomes(R"(
      conv/pad = Pad(x, [[0,0],[1,0],[0,1],[0,0]])
      conv = DepthwiseConv2dNative(conv/pad, _) padding=VALID
      y = BiasAdd(conv, _))"));
}

TEST(DepthwisePadding, IsSimplifiedByInferenceOnceItIsSplitOff) {
  EXPECT_THAT(RunPasses("inference", R"(
      x = Placeholder() f32[1,3,3,2]; w = rand[2,2,2,1]
      conv = DepthwiseConv2dNative(x, w) padding=EXPLICIT explicit_paddings=[0,0,0,1,0,1,0,0]
      fetch y = BiasAdd(conv, rand[2]))"),
              Becomes("conv = DepthwiseConv2dNative(x, _) padding=SAME; y = BiasAdd(conv, _)"));
}

TEST(ResizedVariable, DeclaresNoShapeOnceTheNewOneIsKnown) {
  const auto assign = [](const std::string& shape) {
    return RunPasses(kAnyPass,
                     "v = VarHandleOp() f32[2]; x = Placeholder() f32" + shape +
                         "; fetch set = AssignVariableOp(v, x) dtype=f32",
                     {.compare_values = false});
  };
  EXPECT_THAT(assign("[?]"), IsUnchanged());
  EXPECT_THAT(assign("[2]"), IsUnchanged());
  for (const char* shape : {"[3]", "[2,?]"})
    EXPECT_EQ(assign(shape).report.passes().rbegin()->name(), "avoid_runtime_faults");
}

TEST(RuntimeFaults, AreInTheReportOnlyIfOneWasAvoided) {
  const auto last_step = [](const std::string& filter) {
    const PassRun run = RunPasses(kAnyPass, "x = Placeholder() f32[1,3,3,4]; conv = Conv2D(x, " +
                                                filter + "); fetch y = BiasAdd(conv, rand[2])");
    return run.report.passes().rbegin()->name();
  };
  EXPECT_EQ(last_step("rand[1,1,4,2]"), kAnyPass);
  EXPECT_EQ(last_step("rand[1,1,2,2]"), "avoid_runtime_faults");
}

}  // namespace
}  // namespace graphfold
