// Passes work in the bodies of loops, branches and calls that stay.

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/support/graph_def.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using absl::Substitute;
using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::SizeIs;

// In the main graph and all functions of the result.
int CountEverywhere(const PassRun& run, const std::string& op) {
  const tf::GraphDef graph = test::ParseGraphDef(run.after);
  int count = run.Count(op);
  for (const tf::FunctionDef& function : graph.library().function()) {
    for (const tf::NodeDef& node : function.node_def()) count += node.op() == op ? 1 : 0;
  }
  return count;
}

constexpr char kLayer[] = R"(
    function layer(a: f32, w: f32, p: f32) -> (b) _noinline=true {
      conv = Conv2D(a, w); bn = FusedBatchNormV3(conv, p, p, p, p) is_training=false; b = Tanh(bn)
    }
    x = Placeholder() f32[1,3,3,2]; w = rand[1,1,2,2]; p = pos[2]
    )";

// Three turns of a layer. `next` gives the next turn's w and v.
std::string Loop(const std::string& next, const std::string& more = "") {
  return Substitute(R"(
      function test(i: i32, n: i32, a: f32, w: f32, v: f32) -> (go) { go = Less(i, n) }
      function turn(i: i32, n: i32, a: f32, w: f32, v: f32) -> (j, n, b, $0) {
        j = AddV2(i, 1); conv = Conv2D(a, w); scaled = Mul(conv, rand[2]); b = Tanh(scaled)
        half = Mul(w, 0.5); same = Identity(w)
      }
      x = Placeholder() f32[1,3,3,2]; w = rand[1,1,2,2]; v = rand[1,1,2,2]
      loop = While(0, 3, x, w, v) cond=&test body=&turn; fetch y = Identity(loop:2)
      $1)",
                    next, more);
}

TEST(Bodies, FoldInBothBranchesAndEveryCase) {
  for (const char* choice : {"c = Placeholder() bool[]; fetch y = If(c, x, w, p) "
                             "then_branch=&layer else_branch=&layer",
                             "c = Placeholder() i32[]; fetch y = Case(c, x, w, p) "
                             "branches=[&layer, &layer]"}) {
    const PassRun run = RunPasses("inference", absl::StrCat(kLayer, choice));
    EXPECT_EQ(CountEverywhere(run, "FusedBatchNormV3"), 0) << choice;
    EXPECT_THAT(run.FunctionNames(), SizeIs(1));
    EXPECT_EQ(run.report.batch_norms_folded(), 1);
  }
}

TEST(Bodies, NameTheirFunctionInDiffsAndRemarks) {
  const PassRun run = RunPasses("inference", R"(
      function f(a: f32) -> (b) _noinline=true {
        conv = Conv2D(a, rand[1,1,2,2]); scaled = Mul(conv, rand[2]); t = Tanh(scaled)
        b = FusedBatchNormV3(t, params[2]) is_training=false
      }
      x = Placeholder() f32[1,3,3,2]; fetch y = f(x))");
  EXPECT_THAT(run, Refuses("b", v1::NO_LAYER, "t"));
  EXPECT_EQ(run.report.remarks(0).function(), "f");
  std::vector<std::string> folded_in;
  for (const v1::PassReport& pass : run.report.passes()) {
    if (pass.name() == "fold_affine") folded_in.push_back(pass.diff(0).function());
  }
  EXPECT_THAT(folded_in, testing::ElementsAre("f"));
}

TEST(Bodies, AreCopiedOnlyWhereTheirCallersDiffer) {
  const PassRun run = RunPasses("inference", absl::StrCat(kLayer, R"(
      a = layer(x, w, p); b = layer(a, w, p); fetch y = layer(b, rand[1,1,2,2], p))"));
  EXPECT_THAT(run.FunctionNames(), SizeIs(2));
  EXPECT_EQ(CountEverywhere(run, "FusedBatchNormV3"), 0);
}

TEST(Bodies, KeepTheirBytesIfNothingChangesThem) {
  EXPECT_THAT(RunPasses("inference", R"(
      function f(a: f32) -> (b) _noinline=true { b = Tanh(a) }
      x = Placeholder() f32[2]; fetch y = f(x))"),
              IsUnchanged());
}

TEST(Bodies, TakeAVariableThatALoopHandsOnUnchanged) {
  const PassRun run = RunPasses("inference", Loop("same, v"));
  EXPECT_EQ(CountEverywhere(run, "Mul"), 0);
  EXPECT_THAT(run, HasNodes("loop = While(0, 3, x)"));
}

TEST(Bodies, TakeNoVariableThatChangesOrSwapsPlaces) {
  EXPECT_THAT(RunPasses("inference", Loop("half, v")),
              AllOf(HasNodes("loop = While(0, 3, x, w)"), Refuses("scaled", v1::INSIDE_FUNCTION)));
  EXPECT_THAT(RunPasses("inference", Loop("v, w")), HasNodes("loop = While(0, 3, x, w, v)"));
}

TEST(Bodies, KeepTheOutputsOfALoopThatAreRead) {
  const PassRun run = RunPasses("inference", Loop("w, v", "fetch last = Neg(loop:4)"));
  EXPECT_THAT(run, HasNodes("loop = While(0, 3, x, v); last = Neg(loop:3)"));
}

TEST(Bodies, GetNoSecondCopyOfLargeWeightsWithoutAFold) {
  const PassRun run = RunPasses("inference", R"(
      function f(a: f32, w: f32) -> (b) _noinline=true { b = MatMul(a, w) }
      x = Placeholder() f32[1,80]; w = rand[80,80]; first = MatMul(x, w); fetch y = f(first, w))");
  EXPECT_THAT(run, IsUnchanged());
}

TEST(Bodies, LoseAndGetDevicesAndAttributes) {
  const std::string graph = R"(
      function f(a: f32) -> (b) { b = LeakyRelu(a) _note=1 @/gpu:0 }
      x = Placeholder() f32[2]; fetch y = f(x))";
  const auto result = [&](const std::string& passes) {
    return test::PrintGraph(test::ParseGraphDef(RunPasses(passes, graph).after));
  };
  EXPECT_THAT(result("remove_device"), testing::Not(HasSubstr("gpu")));
  EXPECT_THAT(result("set_device(device=/cpu:1)"), testing::Not(HasSubstr("gpu")));
  EXPECT_THAT(result("remove_attribute(attribute_name=_note)"), testing::Not(HasSubstr("_note")));
  EXPECT_THAT(result("add_default_attributes"), HasSubstr("alpha"));
}

TEST(Bodies, CostTheirSizeAndNotTheirPaths) {
  std::string graph = "function f0(a: f32, c: bool, w: f32) -> (b) { b = MatMul(a, w) }\n";
  constexpr int kDepth = 40;
  for (int i = 1; i <= kDepth; ++i) {
    absl::SubstituteAndAppend(&graph, R"(function f$0(a: f32, c: bool, w: f32) -> (b) {
        b = If(c, a, c, w) then_branch=&f$1 else_branch=&f$1 }
        )",
                              i, i - 1);
  }
  const PassRun run = RunPasses("inference", graph + R"(
      x = Placeholder() f32[1,2]; c = Placeholder() bool[]; fetch y = f40(x, c, rand[2,2]))");
  EXPECT_THAT(run.FunctionNames(), SizeIs(kDepth));
  EXPECT_EQ(CountEverywhere(run, "Const"), 1);
}

// A loop of Enter, Merge and Switch nodes, in which w goes round too.
std::string LoweredLoop(const std::string& next_weights, int channels) {
  return Substitute(R"(
      x = Placeholder() f32[1,$1]
      i0 = Enter(0); i = Merge(i0, i2); three = Const(3, ^i); less = Less(i, three); go = LoopCond(less)
      is = Switch(i, go); turn = Identity(is:1); one = Const(1, ^turn); i1 = AddV2(turn, one)
      i2 = NextIteration(i1)
      w0 = Enter(rand[$1,$1]); w = Merge(w0, w2); ws = Switch(w, go); weights = Identity(ws:1)
      negated = Neg(weights); w2 = NextIteration($0)
      a0 = Enter(x); a = Merge(a0, a2); as = Switch(a, go); product = MatMul(as:1, weights)
      factor = Const(rand[$1], ^turn); scaled = Mul(product, factor); a1 = Tanh(scaled)
      a2 = NextIteration(a1); fetch y = Exit(as))",
                    next_weights, channels);
}

TEST(LoweredLoops, TakeWeightsThatGoRoundUnchanged) {
  EXPECT_THAT(RunPasses("inference", LoweredLoop("weights", 2)), HasNoOps({"Mul"}));
  const PassRun large = RunPasses("inference", LoweredLoop("weights", 80));
  EXPECT_THAT(large, HasNoOps({"Mul"}));
  EXPECT_LT(large.after.size(), 1.1 * large.before.size());
}

TEST(LoweredLoops, TakeNoWeightsThatChange) {
  EXPECT_EQ(RunPasses("inference", LoweredLoop("negated", 2)).Count("Mul"), 1);
}

TEST(Inference, RepeatsUntilNothingChanges) {
  // The flag reaches the branch only after the branch's own pass has run.
  const PassRun run = RunPasses("inference", R"(
      function yes(a: f32) -> (b) { b = Tanh(a) }
      function no(a: f32) -> (b) { b = Neg(a) }
      function f(a: f32, c: bool) -> (b) _noinline=true {
        b = If(c, a) then_branch=&yes else_branch=&no
      }
      x = Placeholder() f32[2]; fetch y = f(x, true))");
  EXPECT_EQ(CountEverywhere(run, "Tanh"), 1);
  EXPECT_EQ(CountEverywhere(run, "If") + CountEverywhere(run, "Neg"), 0);
}

TEST(Inference, ShowsInTheDiffWhatWasSet) {
  const PassRun run = RunPasses("inference", R"(
      x = Placeholder() f32[2]; k = Placeholder() f32[]; fetch y = Maximum(x, k))",
                                {.set = {{"k", "2.0"}}});
  EXPECT_EQ(run.report.passes(0).name(), "set_placeholders");
  EXPECT_EQ(run.report.passes(0).diff(0).changed(0).after().op(), "Const");
}

TEST(Growth, LimitsStillLetALongChainOfWaitingIdentitiesGo) {
  std::string graph = "x0 = Placeholder() f32[2]; yes = true\n";
  constexpr int kLength = 400;
  for (int i = 1; i <= kLength; ++i) {
    absl::SubstituteAndAppend(
        &graph, "c$0 = CheckNumerics(x0) message=m; x$0 = Identity(x$1, ^c$0)\n", i, i - 1);
  }
  const PassRun run = RunPasses("remove_identities", graph + "fetch y = Relu(x400)");
  EXPECT_THAT(run, HasNoOps({"Identity"}));
}

TEST(Growth, OfALongCallNameIsBounded) {
  const std::string name(5000, 'n');
  const PassRun run = RunPasses("inline_functions", R"(
      function f(a: f32) -> (c) { b = Tanh(a); c = Neg(b) }
      x = Placeholder() f32[2]; fetch )" + name + " = f(x)");
  EXPECT_EQ(run.Count("Tanh"), 1);
  EXPECT_LT(run.after.size(), 2 * name.size());
}

TEST(Growth, OfCallsThatDoubleIsLeftWithANote) {
  std::string graph = "function f0(a: f32) -> (b) { b = Tanh(a) }\n";
  for (int i = 1; i <= 30; ++i)
    absl::SubstituteAndAppend(&graph, "function f$0(a: f32) -> (c) { b = f$1(a); c = f$1(b) }\n", i,
                              i - 1);
  const PassRun run = RunPasses("inference", graph + "x = Placeholder() f32[2]; fetch y = f30(x)",
                                {.compare_values = false});
  EXPECT_THAT(run, IsUnchanged());
  EXPECT_THAT(run.report.notes(), Contains(HasSubstr("would multiply the size")));
}

TEST(Bodies, TakeAConstantOfACallWithANamelessAttribute) {
  tf::GraphDef graph = test::BuildGraph(R"(
      function f(a: f32, k: f32) -> (b) { b = Mul(a, k) }
      x = Placeholder() f32[2]; fetch y = f(x, 2.0))")
                           .def;
  for (tf::NodeDef& node : *graph.mutable_node()) (*node.mutable_attr())[""].set_i(1);
  const PassRun run = RunMore("sink_constants", {.after = graph.SerializeAsString()});
  ASSERT_THAT(run, Succeeds());
  EXPECT_THAT(run.FunctionNames(), Contains(testing::Ne("f")));
}

constexpr char kReader[] = "function f0(h: resource) -> (b) { b = ReadVariableOp(h) dtype=f32 }\n";

TEST(Bodies, IgnoreTheShapeOfAnArgumentInTheMainGraph) {
  const PassRun run = RunPasses("remove_training_leftovers", absl::StrCat(kReader, R"(
      a = _Arg() T=f32 index=0 shape=1; fetch y = PartitionedCall(a) f=&f0 Tin=[resource])"),
                                {.compare_values = false});
  EXPECT_THAT(run, Succeeds());
}

TEST(Growth, OfNestedCopiesIsBoundedAlsoForFunctionsThatWereFollowedBefore) {
  std::string graph = absl::StrCat(kReader, "one = [1.0]; two = [1.0,2]; c0 = NoOp()\n");
  for (int i = 1; i <= 100; ++i) {
    absl::SubstituteAndAppend(&graph, R"(
        function f$0(h: resource) -> (b) { b = PartitionedCall(h) f=&f$1 }
        c$0 = PartitionedCall(one, ^c$1) f=&f$0 Tin=[resource]
        )",
                              i, i - 1);
  }
  graph += "fetch y = PartitionedCall(two, ^c100) f=&f100 Tin=[resource]";
  EXPECT_THAT(RunPasses("remove_training_leftovers", graph),
              Fails("nest more than 64", absl::StatusCode::kResourceExhausted));
}

}  // namespace
}  // namespace graphfold
