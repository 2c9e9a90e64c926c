// fold_branches and inline_functions.

#include "absl/strings/substitute.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using absl::Substitute;
using testing::ElementsAre;
using testing::IsEmpty;

PassRun Branches(const std::string& graph, const RunOptions& options = {}) {
  return RunPasses("fold_branches remove_identities remove_unused_nodes",
                   "x = Placeholder() f32[2,2];" + graph, options);
}

constexpr char kCond[] = R"(
    s = Switch(x, p); pivots = Switch(p, p); yes = Identity(pivots:1)
    two = Const(2.0, ^yes); then = Mul(s:1, two); else = Abs(s); merge = Merge(else, then)
    fetch y = Tanh(merge))";

TEST(FoldBranches, KeepsTheSideThatAConstantChooses) {
  EXPECT_THAT(Branches(Substitute("p = false; $0", kCond)),
              Becomes("else = Abs(x); y = Tanh(else)"));
  EXPECT_THAT(Branches(Substitute("p = Less(1, 2); $0", kCond)),
              Becomes("then = Mul(x, 2.0); y = Tanh(then)"));
  EXPECT_THAT(Branches(Substitute("p = Placeholder() bool[]; $0", kCond), {.set = {{"p", "true"}}}),
              HasNoOps({"Switch", "Merge", "Abs"}));
}

TEST(FoldBranches, LeavesAChoiceThatTheCallerMakes) {
  for (const char* predicate : {"p = Placeholder() bool[]", "feed p = false"}) {
    EXPECT_THAT(Branches(Substitute("$0; $1", predicate, kCond)), IsUnchanged());
  }
}

TEST(FoldBranches, KeepsTheIndexThatAMergeReports) {
  EXPECT_THAT(Branches("s = Switch(x, true); fetch fetch:1 m = Merge(s, s:1); fetch i = Neg(m:1)"),
              Succeeds());
  EXPECT_THAT(Branches("s = Switch(x, true); m = Merge(s, s:1); fetch i = Neg(m:1)"),
              IsUnchanged());
  EXPECT_THAT(Branches(R"(
      p = Placeholder() bool[]; dead = Switch(x, true); s = Switch(x, p)
      m = Merge(dead, s, s:1); fetch i = Neg(m:1))"),
              Succeeds());
}

TEST(FoldBranches, HandlesNestingInEitherOrder) {
  for (const auto& [outer, inner] : {std::pair("p", "true"), {"true", "p"}, {"false", "p"}}) {
    const PassRun run = Branches(Substitute(R"(
        p = Placeholder() bool[]; outer = Switch(x, $0); gate = Switch($1, $0)
        inner = Switch(outer:1, gate:1); a = Neg(inner); b = Abs(inner:1); joined = Merge(a, b)
        c = Tanh(outer); fetch y = Merge(c, joined))",
                                            outer, inner));
    EXPECT_THAT(run, Succeeds());
  }
}

TEST(FoldBranches, KeepsAConstantPredicateInsideTheBranchThatItWaitsFor) {
  EXPECT_THAT(Branches(R"(
      p = Placeholder() bool[]; outer = Switch(x, p); yes = Identity(outer:1); q = Const(true, ^yes)
      inner = Switch(x, q); a = Neg(inner:1); fetch y = Merge(a, outer))"),
              Succeeds());
}

TEST(FoldBranches, KeepsAnOutputOrInputOnTheDeadSide) {
  EXPECT_THAT(Branches("s = Switch(x, false); fetch dead = Neg(s:1); fetch y = Merge(s, dead)"),
              Succeeds());
  EXPECT_THAT(Branches("fetch:1 s = Switch(x, true); fetch y = Neg(s:1)"), Succeeds());
  EXPECT_THAT(Branches("feed s = Switch(x, false); fetch y = Neg(s)"), Succeeds());
}

TEST(FoldBranches, DoesNotKillAMergeOrASwitchsWaiterThroughAControlEdge) {
  EXPECT_THAT(Branches(R"(
      s = Switch(x, false); dead = Neg(s:1); fetch y = Merge(s, dead, ^dead); fetch z = Abs(x, ^s))"),
              Succeeds());
}

// Doubles x twice. `$0` defines `result` from `body`.
constexpr char kLoop[] = R"(
    zero = Enter(0); count = Merge(zero, next_count); in = Enter(x); value = Merge(in, next)
    limit = Enter(2) is_constant=true; less = Less(count, limit); go = LoopCond(less)
    counts = Switch(count, go); pivot = Identity(counts:1); one = Const(1, ^pivot)
    sum = Add(pivot, one); next_count = NextIteration(sum); values = Switch(value, go)
    body = Identity(values:1); $0; next = NextIteration(result); out = Exit(values))";

TEST(FoldBranches, FoldsABranchInsideALoopAndKeepsTheLoop) {
  const PassRun run = RunPasses("inference", "x = Placeholder() f32[2];" + Substitute(kLoop, R"(
      p = Const(true, ^pivot); s = Switch(body, p); a = Neg(s); k = Const(2.0, ^pivot)
      k2 = Square(k); b = Mul(s:1, k2); result = Merge(a, b))"));
  EXPECT_THAT(run, HasNoOps({"Neg", "Square"}));
  EXPECT_EQ(run.Count("Switch"), 2);
}

// Without the Select, `next` would also get a value in the turn that ends the loop.
TEST(FoldBranches, KeepsASelectThatTiesAValueFromOutsideToALoopsBody) {
  EXPECT_THAT(RunPasses("fold_branches", "x = Placeholder() f32[2];" + Substitute(kLoop, R"(
      p = Enter(true) is_constant=true; outside = Enter(x) is_constant=true
      result = Select(p, outside, body))")),
              IsUnchanged());
}

TEST(FoldBranches, RemovesAWholeLoopOnTheDeadSide) {
  EXPECT_THAT(RunPasses("inference", Substitute(kLoop, "result = Neg(body)") + R"(
      input = Placeholder() f32[2]; s = Switch(input, false); x = Identity(s:1)
      fetch y = Merge(out, s))"),
              HasNoOps({"Enter", "Exit", "Switch", "Neg"}));
}

TEST(FoldBranches, KeepsALoopWhoseConditionIsConstant) {
  EXPECT_THAT(RunPasses("inference", R"(
      x = Placeholder() f32[2]; in = Enter(x); value = Merge(in, next); no = Const(false, ^value)
      go = LoopCond(no); s = Switch(value, go); body = Neg(s:1); next = NextIteration(body)
      fetch y = Exit(s))"),
              Succeeds());
}

TEST(FoldBranches, ChoosesASideOfASelectUnlessItBroadcasts) {
  EXPECT_THAT(Branches("a = Neg(x); b = Abs(x); s = Select(false, a, b); fetch y = Tanh(s)"),
              Becomes("b = Abs(x); y = Tanh(b)"));
  EXPECT_THAT(Branches("a = Neg(x); s = SelectV2(true, a, 0.0); fetch y = Tanh(s)"),
              Becomes("a = Neg(x); y = Tanh(a)"));
  for (const char* select : {"SelectV2(false, x, 0.0)", "SelectV2(bool[3,1,1]{1}, x, x)",
                             "Select([true,false], x, rand[2,2])"}) {
    EXPECT_THAT(Branches(Substitute("fetch y = $0", select)), Succeeds());
  }
  EXPECT_THAT(
      Branches("v = Placeholder() f32[?] sample=[1.0]; fetch y = SelectV2(true, v, rand[3])"),
      Succeeds());
}

constexpr char kFunctions[] = R"(
    function negate(a: f32) -> (b) { b = Neg(a) }
    function squash(a: f32) -> (b) { b = Tanh(a) }
    x = Placeholder() f32[2];)";

TEST(FoldBranches, InlinesTheChosenFunctionOfAnIf) {
  for (const char* op : {"If", "StatelessIf"}) {
    for (const auto& [condition, gone] :
         {std::pair("true", "Tanh"), {"false", "Neg"}, {"0", "Neg"}, {"-2", "Tanh"}}) {
      const PassRun run = RunPasses(
          "inference", Substitute("$0 fetch y = $1($2, x) then_branch=&negate else_branch=&squash",
                                  kFunctions, op, condition));
      EXPECT_THAT(run, HasNoOps({op, gone}));
      EXPECT_THAT(run.FunctionNames(), IsEmpty());
    }
  }
}

// An array counts as true unless it is empty, whatever it holds.
TEST(FoldBranches, LeavesAnIfOnWhatIsNoFlag) {
  for (const char* condition : {"0.5", "[false]", "f32[0]"}) {
    EXPECT_THAT(
        RunPasses("inference",
                  Substitute("$0 fetch y = If($1, x) then_branch=&negate else_branch=&squash",
                             kFunctions, condition)),
        IsUnchanged());
  }
}

TEST(FoldBranches, InlinesTheLastFunctionOfACaseOnAnIndexOutOfRange) {
  for (const auto& [index, gone] : {std::pair(0, "Tanh"), {1, "Neg"}, {-1, "Neg"}, {7, "Neg"}}) {
    EXPECT_THAT(
        RunPasses("inference", Substitute("$0 fetch y = Case($1, x) branches=[&negate,&squash]",
                                          kFunctions, index)),
        HasNoOps({"Case", gone}));
  }
}

TEST(Inference, FoldsTheBatchNormAndDropsTheDropoutOfALearningPhase) {
  EXPECT_THAT(RunPasses("inference", R"(
      x = Placeholder() f32[?,2,2,2]; phase = PlaceholderWithDefault(false) shape=shape[]
      conv = Conv2D(x, rand[1,1,2,3]); data = Switch(conv, phase); v = Switch(pos[3], phase)
      learn = FusedBatchNorm(data:1, v:1, v:1, v:1, v:1)
      infer = FusedBatchNorm(data, v, v, v, v) is_training=false; bn = Merge(infer, learn)
      s = Switch(bn, phase); size = Shape(s:1); noise = RandomUniform(size); dropped = Mul(s:1, noise)
      out = Merge(s, dropped); fetch y = Relu(out))"),
              Becomes("conv = Conv2D(x, _); $b = BiasAdd(conv, _); y = Relu($b)"));
}

PassRun Inline(const std::string& graph, const RunOptions& options = {}) {
  return RunPasses("inline_functions", kFunctions + graph, options);
}

testing::Matcher<const PassRun&> HasNoCalls() {
  return HasNoOps({"PartitionedCall", "StatefulPartitionedCall", "negate", "f"});
}

TEST(InlineFunctions, InlinesEachKindOfCallAndDropsTheFunctions) {
  const PassRun run = Inline(R"(
      function f(a: f32) -> (c) { b = negate(a); c = PartitionedCall(b) f=&squash }
      first = f(x); second = StatefulPartitionedCall(first) f=&f; fetch y = PartitionedCall(second) f=&negate)");
  EXPECT_THAT(run, HasNoCalls());
  EXPECT_EQ(run.Count("Neg"), 3);
  EXPECT_THAT(run.FunctionNames(), IsEmpty());
}

TEST(InlineFunctions, KeepsEachRequestedOutputOfACall) {
  EXPECT_THAT(Inline(R"(
      function f(a: f32, n: i32) -> (parts:1, n, a, parts) { parts = Split(0, a) num_split=2 }
      fetch:0 fetch:1 fetch:3 y = PartitionedCall(x, 7) f=&f; fetch z = Neg(y:2))"),
              HasNoCalls());
}

TEST(InlineFunctions, FindsTheNamedOutputsOfAnOp) {
  EXPECT_THAT(Inline(R"(
      function f(a: f32) -> (bn:2, bn) { bn = FusedBatchNormV3(a, params[2]) }
      image = Placeholder() f32[1,2,2,2]; call = f(image); fetch y = Add(call, call:1))"),
              HasNoCalls());
}

TEST(InlineFunctions, StillRunsAControlOutput) {
  const PassRun run = RunPasses("inference", R"(
      function f(a: f32) -> (b, ^effect) {
        holds = Less(a, 100.0); effect = Assert(holds, a); b = Neg(a)
      }
      x = Placeholder() f32[]; fetch y = StatefulPartitionedCall(x) f=&f)");
  EXPECT_THAT(run, HasNoCalls());
  EXPECT_EQ(run.Count("Assert"), 1);
}

TEST(InlineFunctions, KeepsAWriteBehindAReadThatIsAnArgument) {
  EXPECT_THAT(RunPasses("inline_functions remove_identities", R"(
      function f(a: f32, h: resource) -> (b, ^write) {
        write = AssignVariableOp(h, 5.0) dtype=f32; b = Neg(a)
      }
      v = VarHandleOp() f32[]; read = ReadVariableOp(v) dtype=f32
      fetch y = StatefulPartitionedCall(read, v) f=&f)",
                        {.compare_values = false}),
              HasNodes(R"(y/start = NoOp(^read); $five = Const(5.0, ^y/start)
                          y/write = AssignVariableOp(v, $five))"));
}

TEST(InlineFunctions, KeepsTheWholeBodyInTheBranchOfItsCall) {
  for (const char* call : {"f(s:1, x)", "f(x, x, ^yes)", "g(^yes)"}) {
    EXPECT_THAT(Inline(Substitute(R"(
        function f(unread: f32, a: f32) -> (b) { b = Neg(a) }
        function g() -> (c) { c = [1.0,2] }
        p = Placeholder() bool[]; s = Switch(x, p); yes = Identity(s:1)
        fetch call = $0; fetch after = Neg(x, ^call); fetch y = Merge(call, s))",
                                  call)),
                HasNoOps({"f", "g"}));
  }
}

TEST(InlineFunctions, KeepsTheBodysConstantsInsideALoop) {
  EXPECT_THAT(Inline("function f(a: f32) -> (b) { b = Mul(a, 2.0) };" +
                     Substitute(kLoop, "result = f(body)")),
              HasNoCalls());
}

TEST(InlineFunctions, AvoidsTakenNamesAndGivesTheBodyTheCallsDevice) {
  const PassRun run = Inline("fetch y/b = Abs(x); fetch y = negate(x) @/gpu:0");
  EXPECT_THAT(run, HasNodes("y/b = Abs(x); y/b_1 = Neg(_) @/gpu:0"));
}

TEST(InlineFunctions, LeavesAFedCallAndTheFunctionsOfAWhile) {
  EXPECT_THAT(Inline("feed call = negate(x); fetch y = Abs(call)").FunctionNames(),
              ElementsAre("negate"));
  const PassRun run = Inline(R"(
      function never(a: f32) -> (no) { no = false }
      fetch y = While(x) cond=&never body=&squash)");
  EXPECT_THAT(run, Becomes("y = While(x)"));
  EXPECT_THAT(run.FunctionNames(), ElementsAre("squash", "never"));
}

TEST(InlineFunctions, ComesToAnEndOnCallsThatMakeNoSense) {
  for (const char* graph : {
           "function f(a: f32) -> (b) { b = PartitionedCall(a) f=&f }; y = f(x)",
           "function f(a: f32) -> (b) { b = Neg(missing) }; y = f(x)",
           "function f(a: f32) -> (b) { b = Neg(c); c = Neg(b) }; y = f(x)",
           "function f(a: f32) -> (b) { b = Add(a) }; y = f(x)",
           "y = PartitionedCall(x) f=&missing",
           "y = negate(x, x)",
           "call = negate(x); y = Abs(call:3) T=f32",
       }) {
    const absl::Status status =
        Inline(graph, {.compare_values = false, .check_second_run = false}).status;
    EXPECT_FALSE(absl::IsInternal(status)) << graph << ": " << status;
  }
}

}  // namespace
}  // namespace graphfold
