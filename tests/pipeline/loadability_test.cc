// A result that TensorFlow is known not to load or run is repaired, or refused.

#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

PassRun RunUnjudged(const std::string& passes, const std::string& graph) {
  return RunPasses(passes, graph, {.compare_values = false});
}

constexpr char kVariable[] = R"(
    x = Placeholder() f32[2]; v = VariableV2() f32[2]; fetch y = Mul(x, v)
    )";

TEST(Loadability, RefusesAVariableThatLosesItsValue) {
  const std::string graph = std::string(kVariable) + "init = Assign(v, rand[2])";
  EXPECT_THAT(RunUnjudged("inference", graph), Fails("--checkpoint"));
  EXPECT_THAT(RunUnjudged("inference", std::string(kVariable) + "fetch init = Assign(v, rand[2])"),
              IsUnchanged());
  EXPECT_THAT(RunUnjudged("strip_unused_nodes", graph), HasNoOps({"Assign"}));
}

TEST(Loadability, RefusesATableThatLosesItsInitializer) {
  const std::string graph = R"(
      x = Placeholder() i32[2]; table = HashTableV2() key_dtype=i32 value_dtype=i32
      fetch y = LookupTableFindV2(table, x, 0) Tin=i32 Tout=i32
      )";
  const std::string fill = "fill = LookupTableImportV2(table, [1], [2]) Tin=i32 Tout=i32";
  for (const char* passes : {"inference", "strip_unused_nodes", "fold_constants"}) {
    EXPECT_THAT(RunUnjudged(passes, graph + fill), Fails("fill the table 'table'"));
    EXPECT_THAT(RunUnjudged(passes, graph + "fetch " + fill), IsUnchanged());
  }
}

TEST(Loadability, RefusesAVariableOpOnAConst) {
  EXPECT_THAT(
      RunUnjudged("inference", "c = rand[2]; step = AssignAdd(c, rand[2]); fetch y = Neg(step)"),
      Fails("'step' (AssignAdd) needs a variable, but gets 'c' (Const)"));
  EXPECT_THAT(RunUnjudged("remove_device", "c = rand[2]; fetch y = ReadVariableOp(c) dtype=f32"),
              Fails("remove_training_leftovers"));
}

TEST(Loadability, RefusesAnEdgeOfTheWrongType) {
  for (const char* node :
       {"Add(1, f32[]{1})", "Conv2D(x, i32[1,1,3,3]{1})", "Conv2D(x, f64[1,1,3,3]{1})",
        "FusedBatchNorm(x, [1,2,3], rand[3], rand[3], pos[3]) is_training=false"}) {
    const std::string graph = std::string("x = Placeholder() f32[1,2,2,3]; y = ") + node;
    EXPECT_THAT(RunUnjudged("inference", graph), Fails("as input 1, but gets")) << node;
  }
}

TEST(Loadability, RepairsEachReadOfAFrozenEmbedding) {
  EXPECT_THAT(RunUnjudged("remove_training_leftovers", R"(
      table = rand[4,3]; ids = Placeholder() i32[4,1]
      fetch rows = ResourceGather(table, ids) dtype=f32 Tindices=i32
      fetch batched = ResourceGather(table, ids) dtype=f32 Tindices=i32 batch_dims=1
      fetch nd = ResourceGatherNd(table, ids) dtype=f32 Tindices=i32
      fetch size = VariableShape(table) out_type=i64
      fetch ready = VarIsInitializedOp(table))"),
              Becomes(R"(rows = Gather(table, ids); nd = GatherNd(table, ids)
                         batched = GatherV2(table, ids, 1) batch_dims=1
                         size = Shape(table) out_type=i64; ready = Identity(true))"));
}

TEST(Loadability, KeepsATestForInitializationInItsBranch) {
  EXPECT_THAT(RunUnjudged("remove_training_leftovers", R"(
      p = Placeholder() bool[]; v = 1.0; s = Switch(v, p) T=resource
      fetch ready = VarIsInitializedOp(s:1))"),
              HasNodes("ready/side = Identity(s:1); ready/scalar = Const(true, ^ready/side)"));
}

}  // namespace
}  // namespace graphfold
