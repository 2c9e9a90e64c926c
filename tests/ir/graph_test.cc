// The graph, its tensors, the op table and the verifier.

#include "passes/ir/graph.h"

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "passes/ir/verifier.h"
#include "tests/support/graph_def.h"
#include "tests/support/loaded_graph.h"

namespace graphfold {
namespace {

using test::LoadGraph;
using test::Names;
using test::NodeOf;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

TEST(Graph, OrdersProducersFirstAndOtherwiseKeepsTheFileOrder) {
  const Graph graph = LoadGraph("d = Add(c, a, ^b); a = 1.0; c = Neg(a); b = NoOp(); e = 2.0");
  EXPECT_EQ(Names(graph.Nodes()), "d a c b e");
  EXPECT_EQ(Names(graph.ProducersFirst()), "a c b d e");
  EXPECT_EQ(Names(graph.ConsumersFirst()), "e d b c a");
}

TEST(Graph, OrdersALoopWithoutItsBackEdge) {
  const Graph graph = LoadGraph(
      "next = NextIteration(body); body = Neg(m); m = Merge(in, next); in = Enter(x); x = 1.0");
  EXPECT_EQ(Names(graph.ProducersFirst()), "x in m body next");
  EXPECT_TRUE(Verify(graph).ok());
}

TEST(Graph, HandlesAChainTooDeepForRecursion) {
  constexpr int kDepth = 300'000;
  Graph graph;
  NodeList nodes;
  for (int i = 0; i < kDepth; ++i) {
    nodes.push_back(graph.Add(graph.Keep(absl::StrCat("n", i)), graph.OpNamed("Custom"), "", {}));
    if (i > 0) graph.Connect(*nodes[i - 1], nodes[i]->output());
  }
  EXPECT_TRUE(graph.ConsumersFirst() == nodes);
  EXPECT_TRUE(Ancestry(graph, {nodes.front()})[nodes.back()->id()]);
  EXPECT_TRUE(Verify(graph).ok());
}

TEST(Graph, AncestryFollowsDataAndControlEdges) {
  const Graph graph = LoadGraph("a = 1.0; b = NoOp(); c = Neg(a, ^b); d = Neg(c)");
  EXPECT_THAT(Ancestry(graph, {graph.Find("c")}), ElementsAre(true, true, true, false));
}

TEST(Node, KnowsWhichOutputsAreInUse) {
  const Graph graph = LoadGraph(R"(
      feed p = Placeholder() bool[]
      fetch:1 requested = Switch(p, p); read = Switch(p, p); waited = Switch(p, p)
      reader = Identity(read:1, ^waited))");
  EXPECT_FALSE(NodeOf(graph, "requested").requested(0));
  EXPECT_TRUE(NodeOf(graph, "requested").later_outputs_used());
  EXPECT_TRUE(NodeOf(graph, "read").later_outputs_used());
  EXPECT_FALSE(NodeOf(graph, "waited").later_outputs_used());
  EXPECT_EQ(Names(PinnedNodes(graph)), "p requested");
}

TEST(Node, TakesAbsentAttributesFromTheOpTable) {
  const Graph graph = LoadGraph("x = f16[1]{1}; v = [1.0]; bn = FusedBatchNormV3(x, v, v, v, v)");
  const Node& batch_norm = NodeOf(graph, "bn");
  EXPECT_EQ(batch_norm.BoolAttr("is_training"), true);
  EXPECT_EQ(batch_norm.FloatAttr("epsilon"), 1e-4F);
  EXPECT_EQ(batch_norm.StringAttr("data_format"), "NHWC");
  EXPECT_EQ(batch_norm.IntAttr("epsilon"), std::nullopt);
  EXPECT_EQ(batch_norm.output_count(), 6);
  EXPECT_EQ(batch_norm.output_type(0), DType::kHalf);
  EXPECT_EQ(batch_norm.output_type(1), DType::kFloat);
}

TEST(Node, HasSideEffectsIfStatefulUnknownOrTakingAReference) {
  const Graph graph = LoadGraph(R"(
      v = VariableV2() f32[]; one = 1.0; pure = Neg(one); update = AssignSub(v, one)
      unknown = CustomOp(one); random = RandomUniform([2]))");
  for (const char* name : {"v", "update", "unknown", "random"}) {
    EXPECT_TRUE(NodeOf(graph, name).has_side_effects()) << name;
  }
  EXPECT_FALSE(NodeOf(graph, "pure").has_side_effects());
  EXPECT_TRUE(NodeOf(graph, "v").output_is_ref());
}

std::string Fault(const std::string& text) {
  const absl::Status status = Verify(LoadGraph("x = Placeholder() f32[2];" + text));
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
  return std::string(status.message());
}

TEST(Verify, NamesTheNodeAndItsFault) {
  EXPECT_THAT(Fault("y = Mul(x)"), AllOf(HasSubstr("'y'"), HasSubstr("2 inputs")));
  EXPECT_THAT(Fault("y = Neg(x:1)"), AllOf(HasSubstr("'y'"), HasSubstr("output 1")));
  EXPECT_THAT(Fault("y = AddN(x, x) N=3"), HasSubstr("3 inputs"));
  EXPECT_THAT(Fault("y = AddN(x, x) N=none"), HasSubstr("'y'"));
  EXPECT_THAT(Fault("y = Split(0, x) num_split=-1"), HasSubstr("'y'"));
  EXPECT_THAT(Fault("y = Const() f32"), HasSubstr("no tensor"));
  EXPECT_THAT(Fault("y = Const(1) f32"), HasSubstr("int32"));
}

TEST(Verify, RefusesACycleThatIsNoLoop) {
  for (const char* cycle : {"a = Neg(a)", "a = Neg(b); b = Neg(a)", "a = Neg(x, ^b); b = Neg(a)",
                            "a = Merge(x, b); b = Neg(a)", "a = Neg(b); b = NextIteration(a)"}) {
    EXPECT_THAT(Fault(cycle), HasSubstr("cycle"));
  }
}

TEST(Verify, LetsAnUnknownOpHaveAnyInputsAndOutputs) {
  EXPECT_TRUE(Verify(LoadGraph("a = CustomOp(); b = CustomOp(a:7, a, a:2)")).ok());
}

TEST(Verify, HeedsCancellation) {
  const Cancellation cancellation;
  cancellation.Cancel();
  EXPECT_TRUE(absl::IsCancelled(Verify(LoadGraph("a = 1.0"), cancellation)));
}

StoredTensor Stored(const std::string& literal) {
  const Graph graph = LoadGraph("c = " + literal);
  return *NodeOf(graph, "c").value();
}

Tensor Loaded(const StoredTensor& stored) { return stored.Load(MemoryBudget()).value(); }

TEST(Tensor, RefusesBytesThatDoNotFillItsShape) {
  const SharedBytes eight(std::string(8, '\0'));
  EXPECT_TRUE(Tensor::View(DType::kFloat, {2}, eight).ok());
  EXPECT_FALSE(Tensor::View(DType::kFloat, {3}, eight).ok());
  EXPECT_FALSE(Tensor::View(DType::kFloat, {-1, -2}, eight).ok());
  EXPECT_FALSE(Tensor::View(DType::kFloat, {(int64_t{1} << 62) + 2}, eight).ok());
  EXPECT_EQ(ElementCount({int64_t{1} << 32, int64_t{1} << 32}), std::nullopt);
}

TEST(StoredTensor, RepeatsTheLastOfTooFewValuesInEveryType) {
  for (const std::string type : {"f16", "bf16", "f32", "f64"}) {
    EXPECT_THAT(Loaded(Stored(type + "[3]{-1.5,2}")).Doubles(), Optional(ElementsAre(-1.5, 2, 2)));
    EXPECT_THAT(Loaded(Stored(type + "[2]")).Doubles(), Optional(ElementsAre(0, 0)));
  }
  for (const std::string type : {"i8", "i16", "i32", "i64"}) {
    EXPECT_THAT(Loaded(Stored(type + "[3]{-1,2}")).Ints(), Optional(ElementsAre(-1, 2, 2)));
  }
  for (const std::string type : {"u8", "u16", "u32", "u64"}) {
    EXPECT_THAT(Loaded(Stored(type + "[3]{1,200}")).Ints(), Optional(ElementsAre(1, 200, 200)));
  }
  EXPECT_THAT(Loaded(Stored("bool[3]{0,1}")).Ints(), Optional(ElementsAre(0, 1, 1)));
}

TEST(StoredTensor, LoadsAShortListForAHugeTensorOnlyWithinTheBudget) {
  const StoredTensor huge = Stored("f32[1000000,1000000]{1}");
  EXPECT_LT(huge.stored_bytes(), 100);
  EXPECT_TRUE(absl::IsResourceExhausted(huge.Load(MemoryBudget(1 << 20)).status()));
}

TEST(StoredTensor, RoundsOnceForScalingsAlongOneAxis) {
  const MemoryBudget budget;
  const StoredTensor tiny = Stored("f16[2]{1,3}").Scaled({{1e-9, 1e-9}}, budget).value();
  EXPECT_THAT(Loaded(tiny.Scaled({{1e9, 2e9}}, budget).value()).Doubles(),
              Optional(ElementsAre(1, 6)));
}

TEST(StoredTensor, ScalesAlongTwoAxes) {
  const MemoryBudget budget;
  const StoredTensor columns = Stored("f32[2,2]{1}").Scaled({{2, 3}}, budget).value();
  EXPECT_THAT(Loaded(columns.Scaled({{1, 10}, 2}, budget).value()).Doubles(),
              Optional(ElementsAre(2, 3, 20, 30)));
}

TEST(StoredTensor, WritesScaledWeightsTheSameInPiecesThatCutElements) {
  const StoredTensor scaled =
      Stored("f64[100,3]{rand}").Scaled({{2, -3, 0.1}}, MemoryBudget()).value();
  Rope rope;
  scaled.AppendWire(rope);
  ASSERT_EQ(rope.size(), scaled.WireSize());
  for (const size_t step : {1, 3, 13, 1001}) {
    std::string wire;
    std::string scratch(step, '\0');
    while (wire.size() < rope.size()) {
      absl::StrAppend(
          &wire, rope.Read(wire.size(), std::min(step, rope.size() - wire.size()), scratch.data()));
    }
    tf::TensorProto proto;
    ASSERT_TRUE(proto.ParseFromString(wire));
    EXPECT_EQ(test::Decode(proto).values, Loaded(scaled).Doubles());
  }
}

}  // namespace
}  // namespace graphfold
