#include "passes/rewrite/rules.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "passes/ir/verifier.h"
#include "tests/support/loaded_graph.h"

namespace graphfold {
namespace {

using testing::HasSubstr;

class OnePass : public testing::Test {
 protected:
  absl::Status Edit(const std::string& text, absl::FunctionRef<absl::Status(PassContext&)> edit) {
    model.graph = test::LoadGraph(text);
    GF_RETURN_IF_ERROR(Verify(model.graph));
    return run.EditGraph(nullptr, edit);
  }
  const Node& At(const std::string& name) const { return test::NodeOf(model.graph, name); }

  Model model;
  PassArguments arguments;
  Resources resources;
  Findings findings;
  PassRunState run{"test", arguments, model, resources, findings};
};

// Moves an Abs towards the inputs, and so against the order of a sweep. Values play no part here.
bool SwapAbsWithNeg(const Node& absolute, PassContext& context) {
  const Node& negation = *absolute.input(0).node;
  if (negation.op() != Op::kNeg) return false;
  context.rewriter().SetOp(negation, "Abs");
  context.rewriter().SetOp(absolute, "Neg");
  return true;
}

TEST_F(OnePass, TheDriverComesBackToWhatARuleHasOpened) {
  const auto apply = [](PassContext& context) {
    return ApplyRules({{"swap", {Op::kAbs}, SwapAbsWithNeg}}, context);
  };
  ASSERT_TRUE(
      Edit("x = Placeholder() f32[2]; a = Neg(x); b = Neg(a); c = Neg(b); fetch d = Abs(c)", apply)
          .ok());
  EXPECT_EQ(test::Outline(model.graph), "x=Placeholder() a=Abs(x) b=Neg(a) c=Neg(b) d=Neg(c)");
  EXPECT_EQ(run.rewrite_count, 3);
}

TEST_F(OnePass, AnalysesForgetWhatAnEditOutdates) {
  const auto edit = [&](PassContext& context) {
    EXPECT_EQ(context.shapes().Of(At("y").output()), Shape{2});
    EXPECT_FALSE(context.constants().IsConstant(At("y").output()));
    context.rewriter().SetInput(At("a"), 0, At("c").output());
    EXPECT_EQ(context.shapes().Of(At("y").output()), Shape{3});
    EXPECT_TRUE(context.constants().IsConstant(At("y").output()));
    return absl::OkStatus();
  };
  EXPECT_TRUE(
      Edit("x = Placeholder() f32[2]; c = rand[3]; a = Neg(x); fetch y = Abs(a)", edit).ok());
}

TEST_F(OnePass, AnEdgeOfTheWrongTypeIsThePassesFault) {
  const auto edit = [&](PassContext& context) {
    context.rewriter().SetAttr(At("x"), "dtype", AttrValue::Type(DType::kInt32));
    return absl::OkStatus();
  };
  const absl::Status status = Edit("x = Placeholder() f32[2]; fetch y = Abs(x)", edit);
  EXPECT_TRUE(absl::IsInternal(status));
  EXPECT_THAT(std::string(status.message()), HasSubstr("takes float as input 0, but gets int32"));
}

}  // namespace
}  // namespace graphfold
