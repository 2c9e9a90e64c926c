// The transforms that remove, merge and reorder nodes.

#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

const RunOptions kOtherValues = {.compare_values = false};

constexpr char kDecoder[] = R"(
    file = Placeholder() u8[1,4]
    feed image = Cast(file, ^file) DstT=f32
    fetch y = Relu(image)
    loss = Square(y))";

constexpr char kBranch[] = R"(
    feed x = Placeholder() f32[2]
    feed p = Placeholder() bool[] sample=false
    pick = Switch(p, p)
    yes = Identity(pick:1)
    one = Const(f32[2]{1,1}, ^yes)
    gate = Switch(x, p)
    no = Identity(gate)
    either = Merge(one, no)
    check = NoOp(^either)
    fetch y = Neg(x, ^check)
    fetch z = Relu(either))";

TEST(StripUnusedNodes, CutsAtTheInputsAndDropsWhatNoOutputNeeds) {
  const PassRun run =
      RunPasses(R"(strip_unused_nodes(type=float, shape="-1, ?,4"))", kDecoder, kOtherValues);
  EXPECT_THAT(run, Becomes("image = Placeholder() f32[?,?,4]; y = Relu(image)"));
  EXPECT_THAT(run.NodeNames(), ElementsAre("image", "y"));
}

TEST(StripUnusedNodes, KeepsTheTypeAndLeavesTheShapeOpenByDefault) {
  EXPECT_THAT(
      RunPasses("strip_unused_nodes", "a = Placeholder() f64[2]; feed b = Neg(a); fetch y = Abs(b)",
                kOtherValues),
      Becomes("b = Placeholder() f64[*]; y = Abs(b)"));
}

TEST(StripUnusedNodes, TakesATypeAndShapePerNameAndLeavesPlaceholdersAlone) {
  const PassRun run = RunPasses(R"(strip_unused_nodes(type=double, shape="9",
      name=n, type_for_name=int32, shape_for_name="", name="a:0", type_for_name=float32, shape_for_name="2"))",
                                R"(feed x = Placeholder() f32[2]
         feed a = f32[2]{1,2}
         feed n = 3
         fetch y = Add(x, a)
         fetch m = Neg(n))",
                                kOtherValues);
  EXPECT_THAT(
      run, HasNodes("x = Placeholder() f32[2]; a = Placeholder() f32[2]; n = Placeholder() i32[]"));
}

TEST(StripUnusedNodes, TellsOfAChangeOfType) {
  EXPECT_THAT(RunPasses("strip_unused_nodes(type=uint8)", kDecoder,
                        {.compare_values = false, .check_second_run = false})
                  .report.notes(),
              Contains(HasSubstr("'image' was float and is now uint8")));
}

TEST(StripUnusedNodes, RefusesBadArguments) {
  EXPECT_THAT(RunPasses("strip_unused_nodes(type=real)", kDecoder), Fails("'real' is no type"));
  EXPECT_THAT(RunPasses(R"(strip_unused_nodes(shape="1x4"))", kDecoder),
              Fails("'1x4' is no shape"));
  EXPECT_THAT(RunPasses("strip_unused_nodes(name=imag, type_for_name=float)", kDecoder),
              Fails("did you mean 'image'"));
  EXPECT_THAT(RunPasses("strip_unused_nodes(type_for_name=float)", kDecoder),
              Fails("but type_for_name 1"));
}

TEST(StripUnusedNodes, RefusesAnInputOfSeveralOutputs) {
  EXPECT_THAT(RunPasses("strip_unused_nodes", R"(
      x = Placeholder() f32[2]
      feed s = Switch(x, true)
      fetch y = Neg(s:1))"),
              Fails("list each, as in 's:0,s:1'"));
}

TEST(RemoveNodes, BypassesChainsButNotTheEnds) {
  EXPECT_THAT(RunPasses("remove_nodes(op=Identity, op=CheckNumerics)", R"(
      x = Placeholder() f32[2]
      a = Identity(x)
      b = CheckNumerics(a) message=m
      c = Identity(b)
      d = Mul(c, a)
      fetch y = Identity(d))"),
              Becomes("d = Mul(x, x); y = Identity(d)"));
}

TEST(RemoveNodes, TakesOnlyNodesOfAtMostMaxInputs) {
  constexpr char kGraph[] = "x = Placeholder() f32[2]; m = Mul(x, 2.0); fetch y = Neg(m)";
  EXPECT_THAT(RunPasses("remove_nodes(op=Mul)", kGraph), IsUnchanged());
  EXPECT_THAT(RunPasses("remove_nodes(op=Mul, max_inputs=2)", kGraph, kOtherValues),
              Becomes("y = Neg(x)"));
  EXPECT_THAT(RunPasses("remove_nodes(op=Mul, max_inputs=0)", kGraph), Fails("max_inputs"));
}

TEST(RemoveNodes, KeepsTheIdentityThatABranchHangsOn) {
  const PassRun run = RunPasses("remove_nodes(op=Identity)", kBranch);
  EXPECT_THAT(run, HasNodes("yes = Identity(pick:1); either = Merge(one, gate)"));
  EXPECT_THAT(run.report.notes(), Contains(HasSubstr("left 'yes' alone")));
}

TEST(RemoveNodes, KeepsWhatItsInputCannotStandFor) {
  EXPECT_THAT(RunPasses("remove_nodes(op=Switch, op=Merge, max_inputs=2)", kBranch), IsUnchanged());
  EXPECT_THAT(RunPasses("remove_nodes(op=Cast)",
                        "x = Placeholder() i32[2]; c = Cast(x) DstT=f32; fetch y = Neg(c)"),
              IsUnchanged());
}

TEST(MergeDuplicateNodes, MergesWholeChainsAndTheirControlEdges) {
  const PassRun run = RunPasses("merge_duplicate_nodes", R"(
      x = Placeholder() f32[2]
      a = Mul(x, f32[2]{1,2}); a2 = Relu(a)
      b = Mul(x, f32[2]{1,2}); b2 = Relu(b)
      fetch y = Add(a2, b2, ^b))");
  EXPECT_THAT(run, Becomes("a = Mul(x, _); a2 = Relu(a); y = Add(a2, a2, ^a)"));
  EXPECT_EQ(run.Count("Const"), 1);
}

TEST(MergeDuplicateNodes, KeepsWhatMayDiffer) {
  EXPECT_THAT(RunPasses("merge_duplicate_nodes", R"(
      x = Placeholder() f32[2]; x2 = Placeholder() f32[2]
      k = f32[2]{1,2}; k2 = f32[2]{1,3}; feed k3 = f32[2]{1,2}
      shape = [2]
      noise = RandomUniform(shape) dtype=f32; noise2 = RandomUniform(shape) dtype=f32
      custom = CustomOp(x); custom2 = CustomOp(x)
      neg = Neg(x); neg2 = Neg(x) @/cpu:0; neg3 = Neg(x, ^x2)
      sub = Sub(x, k); sub2 = Sub(k, x)
      fetch y = Abs(x); fetch y2 = Abs(x))",
                        kOtherValues),
              IsUnchanged());
}

TEST(SortByExecutionOrder, ListsEachNodeAfterWhatItNeeds) {
  EXPECT_THAT(RunPasses("sort_by_execution_order",
                        "fetch y = Neg(a, ^b); b = Abs(a); a = Relu(x); x = Placeholder() f32[2]")
                  .NodeNames(),
              ElementsAre("x", "a", "b", "y"));
}

TEST(RemoveControlDependencies, KeepsOnlyTheEdgesThatPlaceANodeInABranch) {
  const PassRun run = RunPasses("remove_control_dependencies", kBranch);
  EXPECT_THAT(run, HasNodes("check = NoOp(); y = Neg(x); one = Const(f32[2], ^yes)"));
  EXPECT_THAT(run.report.notes(), Contains(HasSubstr("left 'one' alone")));
}

TEST(RemoveControlDependencies, KeepsALoopRunning) {
  EXPECT_THAT(RunPasses("remove_control_dependencies", R"(
      x = Placeholder() f32[] sample=0.5
      enter = Enter(x) frame_name=loop
      merge = Merge(enter, next)
      limit = Const(3.0, ^merge)
      less = Less(merge, limit)
      go = LoopCond(less)
      gate = Switch(merge, go)
      body = Identity(gate:1)
      step = Const(1.0, ^body)
      sum = Add(body, step, ^step)
      next = NextIteration(sum)
      exit = Exit(gate)
      fetch y = Neg(x, ^exit)
      fetch z = Neg(exit))"),
              HasNodes("limit = Const(3.0, ^merge); step = Const(1.0, ^body)\n"
                       "sum = Add(body, step); y = Neg(x)"));
}

TEST(InlinePartitionedCall, PutsTheBodyUnderTheNameOfTheCall) {
  const PassRun run = RunPasses("inline_partitionedcall", R"(
      function f(a: f32) -> (r) {
        r = Relu(a)
      }
      x = Placeholder() f32[2]
      call = PartitionedCall(x) f=&f
      fetch y = Neg(call))");
  EXPECT_THAT(run, HasNodes("call/r = Relu(call/a); call = Identity(call/r)"));
  EXPECT_THAT(run, HasNoOps({"PartitionedCall"}));
}

std::string Atrous(const std::string& conv, const std::string& paddings, const std::string& crops) {
  return "x = Placeholder() f32[1,7,9,2]\n"
         "in = SpaceToBatchND(x, [2,3], " +
         paddings +
         ")\n"
         "conv = " +
         conv +
         "\n"
         "fetch y = BatchToSpaceND(conv, [2,3], " +
         crops + ")";
}

constexpr char kConv[] = "Conv2D(in, rand[3,2,2,4])";

TEST(FlattenAtrousConv, FindsSamePadding) {
  EXPECT_THAT(RunPasses("flatten_atrous_conv", Atrous(kConv, "[[2,3],[1,2]]", "[[0,1],[0,0]]")),
              Becomes("y = Conv2D(x, f32[5,4,2,4]) padding=SAME"));
}

TEST(FlattenAtrousConv, FindsValidPaddingOfADepthwiseConvolution) {
  EXPECT_THAT(RunPasses("flatten_atrous_conv", Atrous("DepthwiseConv2dNative(in, rand[3,2,2,2])",
                                                      "[[0,1],[0,0]]", "[[0,1],[0,0]]")),
              Becomes("y = DepthwiseConv2dNative(x, f32[5,4,2,2]) padding=VALID"));
}

TEST(FlattenAtrousConv, SpellsOutAnyOtherPadding) {
  EXPECT_THAT(RunPasses("flatten_atrous_conv", Atrous(kConv, "[[3,0],[1,2]]", "[[1,0],[0,1]]")),
              Becomes("$pad = Pad(x, i32[4,2]{0,0,2,0,1,1,0,0}); y = Conv2D($pad, f32[5,4,2,4]) "
                      "padding=VALID"));
}

TEST(FlattenAtrousConv, LeavesWhatIsNoDilatedConvolution) {
  EXPECT_THAT(RunPasses("flatten_atrous_conv", Atrous(kConv, "[[0,1],[0,0]]", "[[1,1],[0,0]]")),
              IsUnchanged());
  const PassRun run = RunPasses("flatten_atrous_conv", Atrous(std::string(kConv) + " padding=SAME",
                                                              "[[0,1],[0,0]]", "[[0,1],[0,0]]"));
  EXPECT_THAT(run, IsUnchanged());
  EXPECT_THAT(run.report.notes(), Contains(HasSubstr("left 'conv' alone")));
}

TEST(FusePadAndConv, LeavesAStrideThatTheFusedKernelPlacesElsewhere) {
  EXPECT_THAT(RunPasses("fuse_pad_and_conv", R"(x = Placeholder() f32[1,8,8,1]
      p = MirrorPad(x, [[0,0],[1,1],[1,1],[0,0]]) mode=REFLECT; fetch y = Conv2D(p, rand[3,3,1,1]) strides=[1,4,4,1])"),
              IsUnchanged());
}

TEST(FusePadAndConv, LeavesAConvolutionThatMayHaveGroups) {
  EXPECT_THAT(RunPasses("fuse_pad_and_conv", R"(x = Placeholder() f32[1,8,8,?]
      p = MirrorPad(x, [[0,0],[1,1],[1,1],[0,0]]) mode=REFLECT; fetch y = Conv2D(p, rand[3,3,2,2]))",
                        {.compare_values = false}),
              IsUnchanged());
}

}  // namespace
}  // namespace graphfold
