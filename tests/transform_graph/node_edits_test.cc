// The transforms that edit the names, ops, attributes, devices and weights of nodes.

#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

const RunOptions kOtherValues = {.compare_values = false};
const RunOptions kOnce = {.compare_values = false, .check_second_run = false};

constexpr char kGraph[] = R"(
    feed x = Placeholder() f32[2,2] note=1
    sum = AddV2(x, x) note=2 @/gpu:0
    both = ConcatV2(sum, x, 0) _class=["loc:@sum"]
    fetch y = MatMul(both, x, ^sum) transpose_b=true)";

TEST(RemoveDevice, ClearsEveryDevice) {
  EXPECT_THAT(RunPasses("remove_device", kGraph).after, Not(HasSubstr("/gpu:0")));
}

TEST(SetDevice, SetsEveryDeviceOrOnlyTheEmptyOnes) {
  EXPECT_THAT(RunPasses(R"(set_device(device="/cpu:0"))", kGraph),
              HasNodes("sum = AddV2(x, x) @/cpu:0"));
  EXPECT_THAT(RunPasses(R"(set_device(device="/cpu:0", if_default=true))", kGraph),
              HasNodes("sum = AddV2(x, x) @/gpu:0; x = Placeholder() @/cpu:0"));
}

TEST(AddDefaultAttributes, WritesOnlyWhatIsAbsent) {
  const PassRun run = RunPasses("add_default_attributes", kGraph);
  EXPECT_EQ(run.Attribute("y", "transpose_a"), "false");
  EXPECT_EQ(run.Attribute("y", "transpose_b"), "true");
  EXPECT_THAT(run.report.notes(), Contains(HasSubstr("an older TensorFlow")));
}

TEST(RemoveAttribute, WorksEverywhereOrOnOneOp) {
  EXPECT_THAT(RunPasses("remove_attribute(attribute_name=note)", kGraph).after,
              Not(HasSubstr("note")));
  const PassRun run = RunPasses("remove_attribute(attribute_name=note, op_name=AddV2)", kGraph);
  EXPECT_EQ(run.Attribute("sum", "note"), "none");
  EXPECT_EQ(run.Attribute("x", "note"), "1");
}

TEST(RemoveAttribute, RefusesOneThatTheGraphRestsOn) {
  EXPECT_THAT(RunPasses("remove_attribute(attribute_name=N)", kGraph), Fails("'both' needs 'N'"));
  EXPECT_THAT(RunPasses("remove_attribute(attribute_name=dtype)", kGraph), Fails("needs 'dtype'"));
  EXPECT_THAT(RunPasses("remove_attribute(attribute_name=dtype, ignore_errors=true)", kGraph),
              IsUnchanged());
}

TEST(RenameAttribute, KeepsTheValue) {
  const PassRun run = RunPasses(
      "rename_attribute(old_attribute_name=note, new_attribute_name=memo, op_name=AddV2)", kGraph);
  EXPECT_EQ(run.Attribute("sum", "memo"), "2");
  EXPECT_EQ(run.Attribute("sum", "note"), "none");
  EXPECT_EQ(run.Attribute("x", "note"), "1");
}

TEST(RenameAttribute, RefusesToOverwriteOrToLoseOne) {
  EXPECT_THAT(RunPasses("rename_attribute(old_attribute_name=note, new_attribute_name=T)", kGraph),
              Fails("'sum' has both"));
  EXPECT_THAT(RunPasses("rename_attribute(old_attribute_name=value, new_attribute_name=v)", kGraph),
              Fails("needs 'value'"));
}

TEST(RenameOp, ChangesTheOpToAKnownOrACustomOne) {
  EXPECT_THAT(RunPasses("rename_op(old_op_name=AddV2, new_op_name=Add)", kGraph),
              HasNodes("sum = Add(x, x) note=2 @/gpu:0"));
  EXPECT_EQ(RunPasses("rename_op(old_op_name=AddV2, new_op_name=MyAdd)", kGraph, kOtherValues)
                .Count("MyAdd"),
            1);
}

TEST(RenameOp, RefusesAnOpThatDoesNotFit) {
  EXPECT_THAT(RunPasses("rename_op(old_op_name=AddV2, new_op_name=Relu)", kGraph),
              Fails("'sum' cannot become 'Relu'"));
  EXPECT_THAT(RunPasses("rename_op(old_op_name=NextIteration, new_op_name=Identity)", R"(
      x = Placeholder() f32[]
      enter = Enter(x) frame_name=loop
      fetch merge = Merge(enter, next)
      next = NextIteration(merge))"),
              Fails("closes a loop"));
}

TEST(RenameNode, RenamesEveryReference) {
  const PassRun run = RunPasses("rename_node(old_node_name=sum, new_node_name=total)", kGraph,
                                {.check_second_run = false});
  EXPECT_THAT(
      run,
      HasNodes(
          R"(both = ConcatV2(total, x, _) _class=["loc:@total"]; y = MatMul(both, x, ^total))"));
}

TEST(RenameNode, KeepsAnOutputAnOutput) {
  const PassRun run = RunPasses(
      "rename_node(old_node_name=y, new_node_name=logits) strip_unused_nodes", kGraph, kOnce);
  EXPECT_THAT(run.NodeNames(), Contains("logits"));
}

TEST(RenameNode, RefusesAMissingATakenAndAnImpossibleName) {
  EXPECT_THAT(RunPasses("rename_node(old_node_name=summ, new_node_name=a)", kGraph),
              Fails("did you mean 'sum'"));
  EXPECT_THAT(RunPasses("rename_node(old_node_name=sum, new_node_name=x)", kGraph),
              Fails("already"));
  EXPECT_THAT(RunPasses(R"(rename_node(old_node_name=sum, new_node_name="a:1"))", kGraph),
              Fails("cannot be a node's name"));
}

TEST(ObfuscateNames, SparesTheEndsAndFollowsColocation) {
  const PassRun run = RunPasses("obfuscate_names", kGraph);
  EXPECT_THAT(run.NodeNames(), ElementsAre("x", "0", "1", "2", "y"));
  EXPECT_THAT(run.after, HasSubstr("loc:@0"));
}

TEST(ObfuscateNames, CopesWithNamesThatAreShortAlready) {
  const PassRun run = RunPasses(
      "rename_node(old_node_name=both, new_node_name=0) rename_node(old_node_name=y, "
      "new_node_name=1) obfuscate_names",
      kGraph, kOnce);
  EXPECT_THAT(run.NodeNames(), ElementsAre("x", "0", "2", "3", "1"));
  EXPECT_THAT(run.after, HasSubstr("loc:@0"));
}

TEST(QuantizeWeights, StoresStepsAndARangeThatHoldsZero) {
  const PassRun run = RunPasses("quantize_weights(minimum_size=4)", R"(
      x = Placeholder() f32[4]
      fetch w = Const(f32[4]{-1,0,0.5,1.55}, ^x) @/cpu:0
      fetch positive = f32[4]{1,2,3,5.1})",
                                kOtherValues);
  EXPECT_THAT(
      run,
      HasNodes(
          R"(w = Dequantize(w_quantized_const, w_quantized_min, w_quantized_max, ^x) mode=MIN_FIRST @/cpu:0
                               w_quantized_min = Const(-1.0, ^x) @/cpu:0)"));
  EXPECT_THAT(run.Values("w_quantized_const"), ElementsAre(0, 100, 150, 255));
  EXPECT_THAT(run.Values("w_quantized_min"), ElementsAre(-1));
  EXPECT_THAT(run.Values("w_quantized_max"), ElementsAre(1.55F));
  EXPECT_THAT(run.Values("positive_quantized_const"), ElementsAre(50, 100, 150, 255));
  EXPECT_THAT(run.Values("positive_quantized_min"), ElementsAre(0));
}

TEST(QuantizeWeights, LeavesWhatWouldNotShrinkOrCannotBeStored) {
  const PassRun run = RunPasses("quantize_weights", R"(
      fetch small = rand[1023]
      fetch wide = f64[1024]{rand}
      fetch listed = f32[4096]{1}
      feed given = rand[1024])");
  EXPECT_THAT(run, IsUnchanged());
  const PassRun vast =
      RunPasses("quantize_weights(minimum_size=1)", "fetch mask = f32[2]{-3e38,3e38}");
  EXPECT_THAT(vast, IsUnchanged());
  EXPECT_THAT(vast.report.notes(), Contains(HasSubstr("no finite range")));
}

TEST(RoundWeights, MovesEachValueToTheMiddleOfItsStep) {
  EXPECT_THAT(RunPasses("round_weights(num_steps=4)",
                        "fetch w = f32[16]{0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,16}", kOnce)
                  .Values("w"),
              ElementsAre(2, 2, 2, 2, 6, 6, 6, 6, 10, 10, 10, 10, 14, 14, 14, 18));
}

TEST(RoundWeights, LeavesSmallAndUniformConstants) {
  EXPECT_THAT(
      RunPasses("round_weights",
                "fetch small = rand[15]; fetch ones = f32[16]{1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1}"),
      IsUnchanged());
  EXPECT_THAT(RunPasses("round_weights(num_steps=0)", kGraph), Fails("num_steps"));
}

}  // namespace
}  // namespace graphfold
