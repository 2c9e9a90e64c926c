#include <algorithm>
#include <map>

#include "tests/random_graphs/random_graph.h"
#include "tests/support/graph_def.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr char kOneFoldsAndOneStays[] = R"(
    x = Placeholder() f32[1,3,3,2]; v = pos[2]; w = rand[1,1,2,2]
    conv = Conv2D(x, w)
    folds = FusedBatchNorm(conv, v, v, v, v) is_training=false
    relu = Relu(folds)
    fetch stays = FusedBatchNorm(relu, v, v, v, v))";

std::map<std::string, uint64_t> OpCounts(const v1::GraphSummary& summary) {
  std::map<std::string, uint64_t> counts;
  for (const auto& entry : summary.op_counts()) counts[entry.op()] = entry.count();
  return counts;
}

TEST(Report, SumsUpBothGraphs) {
  const PassRun run = RunPasses("fold_affine", kOneFoldsAndOneStays);
  const v1::Report& report = run.report;
  EXPECT_THAT(report.graphfold_version(), Not(IsEmpty()));
  EXPECT_THAT(report.simd_target(), Not(IsEmpty()));
  EXPECT_EQ(report.before().size().nodes(), 7);
  EXPECT_EQ(report.before().size().weight_bytes(), 24);
  EXPECT_EQ(report.after().size().weight_bytes(), 32);
  EXPECT_EQ(report.before().model_bytes(), run.before.size());
  EXPECT_EQ(report.after().model_bytes(), run.after.size());
  EXPECT_EQ(OpCounts(report.before())["FusedBatchNorm"], 2);
  EXPECT_EQ(OpCounts(report.after())["FusedBatchNorm"], 1);
  EXPECT_TRUE(
      std::ranges::is_sorted(report.after().op_counts(), {}, &v1::GraphSummary::OpCount::op));
  EXPECT_EQ(report.batch_norms_folded(), 1);
  EXPECT_EQ(report.batch_norms_left(), 1);
}

TEST(Report, CountsCustomOpsAmongTheOthersInOrderOfName) {
  const PassRun run = RunPasses("remove_unused_nodes", R"(
      x = Placeholder() f32[2]; fetch y = Neg(x); a = Mystery(x); b = Mystery(a); z = Alien(x))");
  std::string counts;
  for (const auto& entry : run.report.before().op_counts()) {
    counts += entry.op() + std::to_string(entry.count());
  }
  EXPECT_EQ(counts, "Alien1Mystery2Neg1Placeholder1");
  EXPECT_FALSE(OpCounts(run.report.after()).contains("Alien"));
}

TEST(Report, HasOneRemarkForABatchNormHoweverManyPassesTried) {
  const PassRun run = RunPasses("fold_old_batch_norms fold_affine", kOneFoldsAndOneStays);
  ASSERT_EQ(run.report.remarks_size(), 1);
  const v1::Remark& remark = run.report.remarks(0);
  EXPECT_EQ(remark.node(), "stays");
  EXPECT_EQ(remark.op(), "FusedBatchNorm");
  EXPECT_EQ(remark.blocker_op(), "FusedBatchNorm");
  EXPECT_EQ(remark.pass_name(), "fold_affine");
  EXPECT_TRUE(remark.is_batch_norm());
  EXPECT_THAT(remark.advice(), Not(IsEmpty()));
}

TEST(Report, SaysWhenNoPassTriedABatchNorm) {
  EXPECT_THAT(RunPasses("remove_unused_nodes", kOneFoldsAndOneStays),
              Refuses("folds", v1::NOT_ATTEMPTED));
}

TEST(Report, HasNoRemarkForABatchNormThatALaterPassRemoved) {
  const PassRun run = RunPasses("fold_affine lower_batch_norms remove_unused_nodes", R"(
      x = Placeholder() f32[1,3,3,2]; v = pos[2]
      unused = FusedBatchNorm(x, v, v, v, v); fetch y = Relu(x))");
  EXPECT_THAT(run, Becomes("y = Relu(x)"));
  EXPECT_THAT(run.report.remarks(), IsEmpty());
  EXPECT_EQ(run.report.batch_norms_left(), 0);
}

TEST(Report, ShowsNewWeightsInTheDiff) {
  const PassRun run = RunPasses("fold_old_batch_norms", kOneFoldsAndOneStays);
  ASSERT_EQ(run.report.passes(0).diff_size(), 1);
  const v1::Rewrite& rewrite = run.report.passes(0).diff(0);
  EXPECT_EQ(rewrite.node(), "folds");
  std::map<std::string, std::vector<std::string>> changed;
  for (const v1::NodeChange& change : rewrite.changed()) {
    changed[change.after().name()].assign(change.attributes().begin(), change.attributes().end());
  }
  EXPECT_THAT(changed["w"], Contains("value"));
}

TEST(Report, StaysValidUtf8WhateverTheNames) {
  const PassRun run = RunPasses("inference", "x = Placeholder() f32[1]; größe = Neg(x)");
  v1::Report parsed;
  ASSERT_TRUE(parsed.ParseFromString(run.report.SerializeAsString()));
  EXPECT_THAT(parsed.outputs(), Contains(HasSubstr("größe")));
}

// The op of each node.
using Ops = std::map<std::string, std::string>;

Ops OpsOf(const std::string& bytes) {
  const tf::GraphDef graph = test::ParseGraphDef(bytes);
  Ops ops;
  for (const tf::NodeDef& node : graph.node()) ops[node.name()] = node.op();
  return ops;
}

void Replay(const v1::Rewrite& rewrite, Ops& ops) {
  const auto take = [&](const v1::NodeState& node) {
    EXPECT_EQ(ops[node.name()], node.op()) << node.name() << " in " << rewrite.rule();
    ops.erase(node.name());
  };
  for (const v1::NodeState& node : rewrite.removed()) take(node);
  for (const v1::NodeChange& change : rewrite.changed()) take(change.before());
  for (const v1::NodeChange& change : rewrite.changed()) {
    ops[change.after().name()] = change.after().op();
  }
  for (const v1::NodeState& node : rewrite.added()) ops[node.name()] = node.op();
}

TEST(Report, HasDiffsAndCountsThatLeadFromTheInputToTheResult) {
  for (uint32_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const PassRun run = RunPasses("inference", test::RandomGraph(seed),
                                  {.compare_values = false, .check_second_run = false});
    ASSERT_THAT(run, Succeeds());
    Ops ops = OpsOf(run.before);
    const bool has_functions = test::ParseGraphDef(run.before).library().function_size() > 0;
    size_t nodes = run.report.before().size().nodes();
    for (const v1::PassReport& pass : run.report.passes()) {
      // The counts take in the functions too.
      EXPECT_EQ(pass.before().nodes(), has_functions ? nodes : ops.size());
      EXPECT_EQ(pass.rewrites(), pass.diff_size());
      for (const v1::Rewrite& rewrite : pass.diff()) {
        EXPECT_THAT(rewrite.rule(), Not(IsEmpty())) << pass.name();
        if (rewrite.function().empty()) Replay(rewrite, ops);
      }
      nodes = pass.after().nodes();
      EXPECT_TRUE(has_functions ? nodes >= ops.size() : nodes == ops.size());
    }
    EXPECT_EQ(nodes, run.report.after().size().nodes());
    EXPECT_EQ(ops, OpsOf(run.after));
    for (const v1::Remark& remark : run.report.remarks()) {
      if (!remark.function().empty()) continue;
      EXPECT_EQ(ops[remark.node()], remark.op());
      EXPECT_EQ(ops[remark.blocker()], remark.blocker_op());
    }
  }
}

TEST(Report, CountsTheFunctionsThatTheGraphReaches) {
  const PassRun run = RunPasses("remove_device", R"(
      function used(a: f32) -> (b) { b = Mul(a, rand[2]) }
      function unused(a: f32) -> (b) { b = Neg(a) }
      x = Placeholder() f32[2]; once = PartitionedCall(x) f=&used
      fetch twice = PartitionedCall(once) f=&used)");
  EXPECT_EQ(run.report.before().size().nodes(), 5);
  EXPECT_EQ(run.report.before().size().weight_bytes(), 8);
}

TEST(Report, TakesNoOtherScalingForABatchNorm) {
  const char* const graphs[] = {
      // A layer norm, as Keras 2 writes it.
      R"(x = Placeholder() f32[3,4]; rows = Reshape(x, [1,3,4,1])
         ones = Fill([3], 1.0); zeros = Fill([3], 0.0)
         fetch y = FusedBatchNormV3(rows, ones, zeros, f32[0]{}, f32[0]{}) data_format=NCHW)",
      // Attention.
      R"(x = Placeholder() f32[2,3,4]; q = Tanh(x); k = Relu(x); root = Sqrt(4.0)
         scores = BatchMatMulV2(q, k) adj_y=true; fetch y = RealDiv(scores, root))",
      // Boxes, from anchors of several aspect ratios.
      R"(x = Placeholder() f32[4]; ratios = Sqrt(pos[2]); heights = RealDiv(pos[2], ratios)
         anchors = ConcatV2(heights, heights, 0); sizes = Exp(x); fetch y = Mul(sizes, anchors))"};
  for (const char* graph : graphs) {
    const PassRun run = RunPasses("inference", graph, {.compare_values = false});
    ASSERT_THAT(run, Succeeds());
    EXPECT_THAT(run.report.remarks(), testing::IsEmpty()) << graph;
  }
}

}  // namespace
}  // namespace graphfold
