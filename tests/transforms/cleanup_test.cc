// The passes that fix inputs, and those that remove what inference does not need.

#include "absl/strings/substitute.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using absl::Substitute;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

constexpr char kDefaults[] = R"(
    training = PlaceholderWithDefault(false) shape=shape[]
    rate = PlaceholderWithDefault(0.5) shape=shape[]
    scaled = Mul(x, rate); fetch y = SelectV2(training, scaled, x))";

TEST(UsePlaceholderDefaults, TakesOnlyABooleanScalarWhenNoInputsAreGiven) {
  const PassRun run =
      RunPasses("use_placeholder_defaults", Substitute("x = Placeholder() f32[2]; $0", kDefaults));
  EXPECT_THAT(run, HasNodes("rate = PlaceholderWithDefault(_)"));
  EXPECT_EQ(run.Count("PlaceholderWithDefault"), 1);
  EXPECT_THAT(run.report.notes(), Contains(HasSubstr("training")));
  EXPECT_THAT(
      RunPasses("use_placeholder_defaults",
                "mask = PlaceholderWithDefault([true,false]) shape=shape[2]; y = LogicalNot(mask)"),
      IsUnchanged());
}

TEST(UsePlaceholderDefaults, TakesAllThatTheGivenInputsLeaveOut) {
  const PassRun run = RunPasses("use_placeholder_defaults", Substitute(R"(
      feed x = PlaceholderWithDefault(rand[2]); $0)",
                                                                       kDefaults));
  EXPECT_THAT(run, HasNodes("x = PlaceholderWithDefault(_)"));
  EXPECT_EQ(run.Count("PlaceholderWithDefault"), 1);
  EXPECT_THAT(run.report.notes(), Contains(HasSubstr("rate")));
}

TEST(UsePlaceholderDefaults, KeepsABooleanThatIsAnInput) {
  EXPECT_THAT(RunPasses("use_placeholder_defaults",
                        "feed p = PlaceholderWithDefault(false) shape=shape[]; y = LogicalNot(p)"),
              IsUnchanged());
}

PassRun Set(const std::string& placeholder, const std::string& value, const char* name = "input") {
  return RunPasses("remove_unused_nodes", "fetch input = " + placeholder,
                   {.set = {{name, value}}, .compare_values = false});
}

TEST(Set, MakesAConstantOfThePlaceholdersType) {
  EXPECT_THAT(Set("Placeholder() bool[]", "false"), Becomes("input = bool[]{0}"));
  EXPECT_THAT(Set("Placeholder() bool[*]", " True "), Becomes("input = bool[]{1}"));
  EXPECT_THAT(Set("Placeholder() f32[*]", "1"), Becomes("input = f32[]{1}"));
  EXPECT_THAT(Set("Placeholder() f16[]", "-2.5e-1"), Becomes("input = f16[]{-0.25}"));
  EXPECT_THAT(Set("Placeholder() i64[?]", "[1, 2]"), Becomes("input = i64[2]{1,2}"));
  EXPECT_THAT(Set("Placeholder() i32[]", "3", "input:0"), Becomes("input = 3"));
  EXPECT_THAT(Set("PlaceholderWithDefault(true)", "false").NodeNames(), ElementsAre("input"));
}

TEST(Set, RefusesWhatDoesNotFit) {
  EXPECT_THAT(Set("Placeholder() bool[]", "false", "inptu"), Fails("did you mean 'input'"));
  EXPECT_THAT(Set("Placeholder() bool[]", "maybe"), Fails("maybe"));
  EXPECT_THAT(Set("Placeholder() i32[]", "1.5"), Fails("1.5"));
  EXPECT_THAT(Set("Placeholder() u8[]", "256"), Fails("256"));
  EXPECT_THAT(Set("Placeholder() u8[]", "-1"), Fails("-1"));
  EXPECT_THAT(Set("Placeholder() f16[]", "1e6"), Fails("1e6"));
  EXPECT_THAT(Set("Placeholder() f32[]", ""), Fails("input"));
  EXPECT_THAT(Set("Placeholder() f32[3]", "[1, 2]"), Fails("input"));
  EXPECT_THAT(Set("Placeholder() f32[2]", "[1, 2"), Fails("input"));
  EXPECT_THAT(Set("Placeholder() resource[]", "1"), Fails("input"));
  EXPECT_THAT(Set("Neg(1.0)", "1"), Fails("input"));
}

TEST(RemoveUnusedNodes, KeepsWhatTheOutputsReadOrWaitForAndTheGivenInputs) {
  EXPECT_THAT(RunPasses("remove_unused_nodes", R"(
      feed x = Placeholder() f32[2]; feed spare = Placeholder() f32[2]; labels = Placeholder() f32[2]
      check = CustomOp(x); fetch y = Neg(x, ^check) _class=["loc:@loss"]
      loss = Sub(y, labels); train = CustomOp(loss))")
                  .NodeNames(),
              UnorderedElementsAre("x", "spare", "check", "y"));
}

TEST(RemoveUnusedNodes, KeepsEverySinkWhenNoOutputsAreGiven) {
  EXPECT_THAT(RunPasses("remove_unused_nodes", "x = Placeholder() f32[2]; a = Neg(x); b = Abs(x)"),
              IsUnchanged());
}

TEST(RemoveUnusedNodes, RemovesALoopInWhichEveryNodeHasAReader) {
  EXPECT_THAT(RunPasses("remove_unused_nodes", R"(
      x = Placeholder() f32[2]; fetch y = Neg(x)
      in = Enter(x); value = Merge(in, next); body = Abs(value); next = NextIteration(body))")
                  .NodeNames(),
              UnorderedElementsAre("x", "y"));
}

TEST(RemoveUnusedNodes, KeepsOnlyTheFunctionsThatAreStillCalled) {
  EXPECT_THAT(RunPasses("remove_unused_nodes", R"(
      function inner(a: f32) -> (b) { b = Neg(a) }
      function outer(a: f32) -> (b) { b = inner(a) }
      function dead(a: f32) -> (a) {}
      x = Placeholder() f32[2]; fetch y = PartitionedCall(x) f=&outer; z = dead(x))")
                  .FunctionNames(),
              ElementsAre("inner", "outer"));
}

PassRun WithoutIdentities(const std::string& graph, const RunOptions& options = {}) {
  return RunPasses("remove_identities", "x = Placeholder() f32[2];" + graph, options);
}

TEST(RemoveIdentities, BypassesAChainAndHandsOnControlEdges) {
  EXPECT_THAT(WithoutIdentities("a = Identity(x); b = Identity(a); fetch y = Add(a, b)"),
              Becomes("y = Add(x, x)"));
  EXPECT_THAT(WithoutIdentities(R"(
      first = CustomOp(x); n = Neg(x); a = Identity(n, ^first); fetch y = Add(a, n); fetch z = Abs(x, ^a))"),
              HasNodes("y = Add(n, n, ^first); z = Abs(x, ^first)"));
}

TEST(RemoveIdentities, KeepsTheNamesOfInputsAndOutputs) {
  EXPECT_THAT(WithoutIdentities("fetch y = Identity(x)"), IsUnchanged());
  EXPECT_THAT(WithoutIdentities("feed a = Identity(x); fetch y = Neg(a)"), IsUnchanged());
  EXPECT_THAT(WithoutIdentities("n = Neg(x); fetch y = Identity(n); fetch z = Identity(n)"),
              Succeeds());
}

TEST(RemoveIdentities, KeepsTheAnchorOfABranchAndTheReadOfAVariable) {
  EXPECT_THAT(WithoutIdentities(R"(
      p = Placeholder() bool[]; s = Switch(p, p); no = Identity(s); yes = Identity(s:1)
      a = Const(1.0, ^no); b = Const(2.0, ^yes); fetch y = Merge(a, b))"),
              IsUnchanged());
  EXPECT_THAT(
      WithoutIdentities("v = VariableV2() f32[2]; read = Identity(v); fetch y = Add(x, read)",
                        {.compare_values = false}),
      IsUnchanged());
}

TEST(RemoveIdentities, KeepsOneWhoseControlInputMakesAMergeInputDead) {
  EXPECT_THAT(WithoutIdentities(R"(
      p = Placeholder() bool[]; s = Switch(p, p); no = Identity(s); yes = Identity(s:1); n = Neg(x)
      a = Identity(x, ^no); b = Identity(n, ^yes); fetch y = Merge(a, b))"),
              Succeeds());
}

TEST(Inference, DropsTheControlEdgesThatTensorFlow2sFreezerLeaves) {
  EXPECT_THAT(RunPasses("inference", R"(
      x = Placeholder() f32[1,2]; w = rand[2,2]; read = Identity(w); done = NoOp(^read)
      dense = MatMul(x, read); scaled = Mul(dense, rand[2]); fetch y = Identity(scaled, ^done))"),
              HasNoOps({"NoOp", "Mul"}));
}

constexpr char kLeftover[] = R"(
    x = Placeholder() f32[2,2]; moving = rand[2]; mean = Mean(x, [0]); step = Sub(moving, mean)
    )";

TEST(RemoveTrainingLeftovers, DropsAnUpdateOfWhatIsNowAConstant) {
  for (const char* op : {"AssignSub", "AssignAdd", "Assign"}) {
    EXPECT_THAT(
        RunPasses("remove_training_leftovers remove_unused_nodes", Substitute(R"($0
        update = $1(moving, step); barrier = NoOp(^update); fetch y = Sub(x, moving, ^barrier))",
                                                                              kLeftover, op)),
        HasNoOps({op}));
  }
}

TEST(RemoveTrainingLeftovers, LeavesNoReferenceToAConstantInEitherBranch) {
  const std::string graph = Substitute(R"($0
      p = Placeholder() bool[]; ref = RefSwitch(moving, p); s = Switch(mean, p)
      update = AssignSub(ref:1, s:1); learn = Identity(s:1, ^update); infer = Neg(ref)
      fetch y = Merge(infer, learn))",
                                       kLeftover);
  EXPECT_THAT(RunPasses("inference", graph), HasNoOps({"RefSwitch", "AssignSub"}));
  EXPECT_THAT(RunPasses("inference", graph, {.set = {{"p", "false"}}}),
              HasNoOps({"RefSwitch", "Switch", "AssignSub", "Mean"}));
}

TEST(RemoveTrainingLeftovers, KeepsABranchDeadThatOnlyTheUpdateTiesToIt) {
  EXPECT_THAT(RunPasses("remove_training_leftovers", Substitute(R"($0
      p = Placeholder() bool[]; s = Switch(mean, p); update = AssignSub(moving, s:1)
      learn = Neg(mean, ^update); fetch y = Merge(learn, s))",
                                                                kLeftover)),
              HasNoOps({"AssignSub"}));
}

TEST(RemoveTrainingLeftovers, DoesNotChangeAValueThatIsRead) {
  EXPECT_THAT(RunPasses("remove_training_leftovers", Substitute(R"($0
      update = AssignSub(moving, step); fetch y = Add(x, update))",
                                                                kLeftover)),
              Fails("needs a variable"));
}

TEST(RemoveTrainingLeftovers, KeepsTheUpdateOfARealVariable) {
  EXPECT_THAT(RunPasses("inference", R"(
      x = Placeholder() f32[2]; p = Placeholder() bool[]; v = VariableV2() f32[2]
      ref = RefSwitch(v, p); update = AssignAdd(ref:1, x); fetch y = Neg(x, ^update))",
                        {.compare_values = false}),
              IsUnchanged());
}

}  // namespace
}  // namespace graphfold
