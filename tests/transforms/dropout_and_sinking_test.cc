#include "absl/strings/substitute.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

// The interpreter draws no random numbers; the end-to-end tests compare the values.
PassRun Dropout(const std::string& rate, const std::string& mask_shape = "Shape(x)",
                const std::string& marks = "") {
  return RunPasses("remove_dropout",
                   absl::Substitute(R"(
      x = Placeholder() f32[?,3]; size = $1; $2 u = RandomUniform(size) dtype=f32
      keep = GreaterEqual(u, $0); mask = Cast(keep) DstT=f32
      scaled = Mul(x, 1.0); dropped = Mul(scaled, mask); fetch y = Tanh(dropped))",
                                    rate, mask_shape, marks),
                   {.compare_values = false});
}

TEST(RemoveDropout, RemovesOneThatDropsNothing) {
  EXPECT_THAT(Dropout("0.0"), HasNodes("y = Tanh(x)"));
  EXPECT_THAT(Dropout("0.0", "[1,3]"), HasNodes("y = Tanh(x)"));
}

TEST(RemoveDropout, LeavesOneThatDropsOrIsFed) {
  EXPECT_THAT(Dropout("0.001"), IsUnchanged());
  EXPECT_THAT(Dropout("0.0", "Shape(x)", "feed"), IsUnchanged());
}

TEST(RemoveDropout, FillsAMaskThatBroadcasts) {
  EXPECT_THAT(Dropout("0.0", "[2,1,3]"),
              HasNodes("keep = Fill(size, true); dropped = Mul(scaled, mask)"));
}

TEST(RemoveDropout, RemovesAlphaDropoutOfAnyRank) {
  EXPECT_THAT(RunPasses("remove_dropout", R"(
      x = Placeholder() f32[*]; size = Shape(x); u = RandomUniform(size); keep = GreaterEqual(u, 0.0)
      kept = Cast(keep) DstT=f32; a = Mul(x, kept); lost = Sub(1.0, kept); b = Mul(-1.75, lost)
      sum = AddV2(a, b); fetch y = Tanh(sum))",
                        {.compare_values = false}),
              HasNodes("y = Tanh(x)"));
}

TEST(RemoveDropout, RemovesOneInALoopWhoseMaskIsDrawnOutside) {
  EXPECT_THAT(RunPasses("remove_dropout", R"(
      x = Placeholder() f32[?,3]; go = Placeholder() bool[]; u = RandomUniform([1,3])
      noise = Enter(u) is_constant=true; keep = Enter(1.0) is_constant=true; more = Enter(go) is_constant=true
      first = Enter(x); state = Merge(first, next); test = LoopCond(more); s = Switch(state, test)
      sum = AddV2(keep, noise); mask = Floor(sum); dropped = Mul(s:1, mask); t = Tanh(dropped)
      next = NextIteration(t); fetch y = Exit(s))",
                        {.compare_values = false}),
              HasNodes("t = Tanh(s:1)"));
}

TEST(RemoveDropout, LeavesOneThatTiesAValueFromOutsideToALoopsBody) {
  EXPECT_THAT(RunPasses("remove_dropout", R"(
      x = Placeholder() f32[3]; outside = Enter(x) is_constant=true; pivot = Identity(outside)
      size = Const([3], ^pivot); u = RandomUniform(size); keep = GreaterEqual(u, 0.0)
      mask = Cast(keep) DstT=f32; fetch y = Mul(outside, mask))"),
              IsUnchanged());
}

PassRun Branch(const std::string& more) {
  return RunPasses("sink_constants", R"(
      x = Placeholder() f32[2,2]; p = Placeholder() bool[]; w = rand[2,2]
      sx = Switch(x, p); sw = Switch(w, p); then = MatMul(sx:1, sw:1); fetch y = Merge(else, then);
      )" + more);
}

TEST(SinkConstants, MovesAConstantOntoTheSideThatReadsIt) {
  EXPECT_THAT(Branch("else = Neg(sx)"), HasNodes(R"(
      sw/fork = Switch(p, p); sw/pivot = Identity(sw/fork:1); sw = Const(f32[2,2], ^sw/pivot)
      then = MatMul(sx:1, sw))"));
}

TEST(SinkConstants, LeavesWhatBothSidesOrOthersRead) {
  EXPECT_THAT(Branch("else = Add(sx, sw)"), IsUnchanged());
  EXPECT_THAT(Branch("else = Neg(sx); fetch z = Add(x, w)"), IsUnchanged());
}

}  // namespace
}  // namespace graphfold
