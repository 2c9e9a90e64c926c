#include "passes/rewrite/rewriter.h"

#include <map>
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/loaded_graph.h"

namespace graphfold {
namespace {

using test::Names;
using testing::ElementsAre;
using testing::IsEmpty;

class Rewriting : public testing::Test {
 protected:
  void Load(const std::string& text, bool keep_diffs = true) {
    graph = test::LoadGraph(text);
    edit.emplace(graph, keep_diffs);
    edit->Begin("first");
  }
  const Node& At(const std::string& name) const { return test::NodeOf(graph, name); }
  Operation Unary(Op op, const std::string& input) const {
    return Typed(op, DType::kFloat, {At(input).output()});
  }
  std::string Finished() {
    edit->Finish();
    return test::Outline(graph);
  }

  Graph graph;
  std::optional<Rewriter> edit;
};

TEST_F(Rewriting, GivesATakenNameASuffixAndNoNameADoubleSlash) {
  Load("a = 1.0; a_1 = 2.0");
  EXPECT_EQ(edit->Add("a", Unary(Op::kNeg, "a")).name(), "a_2");
  EXPECT_EQ(edit->Add("scope///b", Unary(Op::kNeg, "a")).name(), "scope/b");
  edit->Rename(At("a_2"), "a_1");
  EXPECT_NE(graph.Find("a_1_1"), nullptr);
  EXPECT_EQ(graph.Find("a_2"), nullptr);
}

TEST_F(Rewriting, FreesTheNameOfAnErasedNode) {
  Load("a = 1.0; b = Neg(a); c = Abs(a); d = Exp(a)");
  edit->Erase({&At("b"), &At("c")});
  EXPECT_EQ(graph.Find("b"), nullptr);
  const Node& added = edit->Add("b", Unary(Op::kRelu, "a"));
  edit->Rename(At("d"), "c");
  EXPECT_EQ(graph.Find("b"), &added);
  EXPECT_EQ(At("c").op(), Op::kExp);
  EXPECT_EQ(graph.size(), 3);
  EXPECT_EQ(Finished(), "a=Const() c=Exp(a) b=Relu(a)");
}

TEST_F(Rewriting, PlacesANewNodeBeforeItsReader) {
  Load("a = 1.0; b = Neg(a)");
  edit->SetInput(At("b"), 0, edit->Add("n", Unary(Op::kAbs, "a")).output());
  EXPECT_EQ(Finished(), "a=Const() n=Abs(a) b=Neg(n)");
}

TEST_F(Rewriting, ReplacesTheUsesOfOneOutputButNotInTheReplacement) {
  Load("fetch a = CustomOp(); n = Neg(a); b = AddN(a, a:1, a); c = NoOp(^a)");
  edit->ReplaceAllUsesWith(At("a").output(), At("n").output());
  EXPECT_EQ(Finished(), "a=CustomOp() n=Neg(a) b=AddN(n,a:1,n) c=NoOp(^a)");
  EXPECT_TRUE(At("a").requested());
}

TEST_F(Rewriting, RedefiningKeepsPlacementAndControlEdgesAndDropsStaleShapes) {
  Load(R"(a = 1.0; w = NoOp(); c = Neg(b)
          b = Neg(a, ^w) _class=["loc:@a"] _output_shapes=[shape[7]] @/gpu:0)");
  const uint32_t revision = At("b").revision();
  edit->Redefine(At("b"), Constant(Tensor::OfDoubles(DType::kFloat, {2}, {1, 2})));
  EXPECT_EQ(Finished(), "a=Const() w=NoOp() c=Neg(b) b=Const(^w)");
  EXPECT_EQ(At("b").device(), "/gpu:0");
  EXPECT_THAT(At("b").attr("_class")->AsStrings(), ElementsAre("loc:@a"));
  EXPECT_EQ(At("b").attr("_output_shapes"), nullptr);
  EXPECT_GT(At("b").revision(), revision);
}

TEST_F(Rewriting, AnHeirTakesTheNameRequestReadersAndWaiters) {
  Load("a = 1.0; h = Abs(a); fetch b = Neg(h); c = Neg(b); d = NoOp(^b, ^h)");
  const Node& heir = At("h");
  edit->ReplaceNode(At("b"), heir);
  EXPECT_EQ(Finished(), "a=Const() b=Abs(a) c=Neg(b) d=NoOp(^b)");
  EXPECT_TRUE(heir.requested());
}

TEST_F(Rewriting, ASupersededNodeStaysUnderANewNameWithItsOtherOutputs) {
  Load("fetch a = CustomOp(); b = Add(a, a:1); c = NoOp(^a)");
  edit->InsertAfterAndTakeName(At("a"), edit->Add("n", Unary(Op::kNeg, "a")), "old");
  EXPECT_EQ(Finished(), "old=CustomOp() a=Neg(old) b=Add(a,old:1) c=NoOp(^a)");
  EXPECT_EQ(Names(PinnedNodes(graph)), "a");
}

TEST_F(Rewriting, ErasesOrphansButNotWhatIsPinnedStatefulOrWaitedFor) {
  Load(R"(a = 1.0; b = Neg(a); fetch kept = 2.0; state = CustomOp(); awaited = Neg(kept)
          waiter = NoOp(^awaited); unrelated = 3.0; sum = AddN(b, kept, state, awaited))");
  edit->Erase(At("sum"));
  edit->EraseOrphans();
  EXPECT_EQ(Names(graph.Nodes()), "kept state awaited waiter unrelated");
}

TEST_F(Rewriting, KeepsCountOfWeightsAndOps) {
  Load("a = rand[10]; b = rand[5]; c = Neg(a)");
  EXPECT_EQ(graph.weight_bytes(), 60);
  edit->Erase(At("b"));
  edit->SetOp(At("c"), "Abs");
  EXPECT_EQ(graph.weight_bytes(), 40);
  EXPECT_EQ(graph.size(), 2);
  EXPECT_FALSE(graph.Has(Op::kNeg));
  EXPECT_TRUE(graph.Has(Op::kAbs));
}

TEST_F(Rewriting, KnowsWhetherAnyControlEdgeIsLeft) {
  Load("a = 1.0; b = Neg(a); c = Abs(a)");
  EXPECT_FALSE(graph.HasControlEdges());
  edit->AddControls(At("c"), {&At("a"), &At("b"), &At("b")});
  edit->RemoveControl(At("c"), At("a"));
  EXPECT_TRUE(graph.HasControlEdges());
  edit->Erase(At("b"));
  EXPECT_FALSE(graph.HasControlEdges());
}

TEST_F(Rewriting, ColocationFollowsARenameAndForgetsAnErasedNode) {
  Load(R"(a = 1.0; gone = 2.0; b = Neg(a) _class=["loc:@gone", "loc:@a"]
          c = Neg(a) _class=["loc:@gone"])");
  edit->Rename(At("a"), "renamed");
  edit->Erase(At("gone"));
  edit->Finish();
  EXPECT_THAT(At("b").attr("_class")->AsStrings(), ElementsAre("loc:@renamed"));
  EXPECT_EQ(At("c").attr("_class"), nullptr);
}

TEST_F(Rewriting, JournalsEachRewriteWithTheStatesBeforeAndAfter) {
  Load("a = 1.0; b = Neg(a); c = Neg(b)");
  edit->Begin("swap", At("b"));
  edit->SetInput(At("c"), 0, edit->Add("n", Unary(Op::kAbs, "a")).output());
  edit->SetDevice(At("c"), "/cpu:0");
  edit->Erase(edit->Add("passing", Unary(Op::kAbs, "a")));
  edit->EraseOrphans();
  const std::vector<Journal::Rewrite> rewrites = edit->Finish().TakeRewrites();
  ASSERT_EQ(rewrites.size(), 1);
  const Journal::Rewrite& rewrite = rewrites[0];
  EXPECT_EQ(rewrite.rule, "swap");
  EXPECT_EQ(rewrite.subject, "b");
  ASSERT_EQ(rewrite.changes.size(), 3);
  EXPECT_FALSE(rewrite.changes[0].before);
  EXPECT_EQ(rewrite.changes[0].after.value().op, "Abs");
  EXPECT_EQ(rewrite.changes[1].before.value().inputs.at(0).node, "b");
  EXPECT_EQ(rewrite.changes[1].after.value().inputs.at(0).node, "n");
  EXPECT_THAT(rewrite.changes[1].attributes, ElementsAre("device"));
  EXPECT_EQ(rewrite.changes[2].before.value().name, "b");
  EXPECT_FALSE(rewrite.changes[2].after);
}

TEST_F(Rewriting, CountsNoEditThatChangesNothing) {
  Load("a = 1.0; b = Neg(a, ^a)");
  edit->SetInput(At("b"), 0, At("a").output());
  edit->AddControl(At("b"), At("a"));
  edit->RemoveControl(At("a"), At("b"));
  edit->RemoveAttr(At("b"), "absent");
  edit->SetDevice(At("b"), "");
  edit->SetOp(At("b"), "Neg");
  edit->Rename(At("b"), "b");
  edit->SortNodes();
  EXPECT_EQ(edit->Finish().count(), 0);
}

TEST_F(Rewriting, CountsWithoutKeepingDiffs) {
  Load("a = 1.0", /*keep_diffs=*/false);
  edit->Rename(At("a"), "b");
  edit->Begin("second");
  edit->Rename(At("b"), "c");
  EXPECT_EQ(edit->Finish().count(), 2);
  EXPECT_THAT(edit->Finish().TakeRewrites(), IsEmpty());
}

// Each edge counts 1 as its reader holds it and -1 as its source does.
bool BothEndsAgree(const Graph& graph) {
  std::map<std::tuple<const Node*, const Node*, int>, int> balance;
  for (const Node* node : graph.Nodes()) {
    for (int i = 0; i < node->input_count(); ++i) ++balance[{node->input(i).node, node, i}];
    for (const Link& use : node->uses()) --balance[{node, use.node, use.slot}];
    for (const Link& source : node->controls()) ++balance[{source.node, node, -1}];
    for (const Link& waiter : node->control_users()) --balance[{node, waiter.node, -1}];
  }
  return std::ranges::all_of(balance, [](const auto& edge) { return edge.second == 0; });
}

TEST_F(Rewriting, KeepsUseListsRightThroughRandomEdits) {
  Load("fetch a = 1.0");
  std::mt19937 random(1);
  for (int step = 0; step < 3000; ++step) {
    const NodeList nodes = graph.Nodes();
    const Node& a = *nodes[random() % nodes.size()];
    const Node& b = *nodes[random() % nodes.size()];
    const Operation sum = Typed(Op::kAdd, DType::kFloat, {a.output(), b.output()});
    const size_t choice = random() % 8;
    if (choice == 0 && nodes.size() < 20) edit->Add("n", sum);
    if (choice == 1 && a.input_count() > 0) edit->SetInput(a, 1, b.output());
    if (choice == 2) edit->ReplaceAllUsesWith(a.output(), b.output());
    if (choice == 3) edit->AddControl(a, b);
    if (choice == 4) edit->RemoveControl(a, b);
    if (choice == 5) edit->Redefine(b, sum);
    if (choice == 6 && a.uses().empty() && !a.pinned()) edit->Erase(a);
    if (choice == 7)
      edit->ReplaceNode(a, edit->Add("n", Typed(Op::kPlaceholder, DType::kFloat, {})));
    ASSERT_TRUE(BothEndsAgree(graph)) << "step " << step << ", edit " << choice;
  }
}

}  // namespace
}  // namespace graphfold
