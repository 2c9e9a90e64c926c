// Each rule of simplify_convolutions, and its near misses.

#include "absl/strings/substitute.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

PassRun Simplify(const std::string& graph, const std::string& shape = "[?,4,5,2]") {
  return RunPasses("simplify_convolutions fold_constants",
                   "x = Placeholder() f32" + shape + ";" + graph);
}

constexpr char kSplit[] = R"(s = Split(3, x) num_split=2
    a = Conv2D(s, rand$0) $1; b = Conv2D(s:1, rand$0) $2; fetch y = ConcatV2($3, -1))";

TEST(SimplifyConvolutions, JoinsTheConvolutionsOfASplit) {
  EXPECT_THAT(Simplify(absl::Substitute(kSplit, "[2,3,1,2]", "", "", "a, b")),
              Becomes("y = DepthwiseConv2dNative(x, f32[2,3,2,2])"));
  EXPECT_THAT(Simplify(absl::Substitute(kSplit, "[2,3,2,3]", "", "", "a, b"), "[?,4,5,4]"),
              Becomes("y = Conv2D(x, f32[2,3,2,6])"));
  const char* dilated = "dilations=[1,2,2,1]";
  EXPECT_THAT(Simplify(absl::Substitute(kSplit, "[2,2,1,1]", dilated, dilated, "a, b")),
              Becomes("y = Conv2D(x, f32[2,2,1,2])"));
}

TEST(SimplifyConvolutions, KeepsGroupsThatDifferOrChangePlaces) {
  EXPECT_THAT(Simplify(absl::Substitute(kSplit, "[2,3,1,2]", "", "", "b, a")), IsUnchanged());
  EXPECT_THAT(Simplify(absl::Substitute(kSplit, "[2,2,1,2]", "padding=SAME",
                                        "padding=SAME dilations=[1,2,2,1]", "a, b")),
              IsUnchanged());
}

TEST(SimplifyConvolutions, JoinsBranchesWithTheirBatchNorms) {
  const PassRun run = Simplify(R"(
      a = Conv2D(x, rand[1,3,2,2]) padding=SAME; b = Conv2D(x, rand[3,1,2,2]) padding=SAME
      c = Conv2D(x, rand[3,3,2,2]) padding=SAME; bn = FusedBatchNormV3(x, params[2]) is_training=false
      scaled = Mul(c, rand[2]); cross = AddV2(a, b); fetch y = AddN(cross, bn, scaled))");
  EXPECT_THAT(run, Becomes("$c = Conv2D(x, f32[3,3,2,2]); y = BiasAdd($c, _)"));
  EXPECT_EQ(run.report.batch_norms_folded(), 1);
  EXPECT_THAT(
      Simplify("d = DepthwiseConv2dNative(x, rand[2,3,2,1]) padding=SAME; fetch y = AddV2(x, d)"),
      Becomes("y = DepthwiseConv2dNative(x, _)"));
}

// The height is even and the width odd, so the 1x1 meets the first row and the middle column.
constexpr char kStrided[] = R"(a = Conv2D(x, rand[3,3,2,3]) padding=SAME strides=[1,2,2,1]
    b = Conv2D(x, rand[1,1,2,3]) padding=SAME strides=[1,2,2,1]; fetch y = AddV2(a, b))";

TEST(SimplifyConvolutions, PlacesEachFilterByItsPadding) {
  EXPECT_THAT(Simplify(kStrided), Becomes("y = Conv2D(x, f32[3,3,2,3])"));
  EXPECT_THAT(
      Simplify(
          R"(p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); a = Conv2D(p, rand[3,3,2,3]) strides=[1,2,2,1]
                          b = Conv2D(x, rand[1,1,2,3]) strides=[1,2,2,1]; fetch y = AddV2(a, b))"),
      Becomes("p = Pad(x, _); y = Conv2D(p, f32[3,3,2,3])"));
}

TEST(SimplifyConvolutions, KeepsBranchesThatCostLessApartOrCannotBePlaced) {
  EXPECT_THAT(Simplify(kStrided, "[?,?,?,2]"), IsUnchanged());
  const std::string first = "a = Conv2D(x, rand[1,3,2,2]) padding=SAME; fetch y = AddV2(a, b); ";
  for (const char* second : {"b = Conv2D(x, rand[3,1,2,2]) padding=SAME",
                             "b = Conv2D(x, rand[1,1,2,1])", "b = Conv2D(x, rand[4,1,2,2])",
                             "fetch b = Conv2D(x, rand[1,1,2,2])", "b = Mul(x, rand[5,1])"}) {
    EXPECT_THAT(Simplify(first + second), IsUnchanged()) << second;
  }
}

TEST(SimplifyConvolutions, GivesDilationsToAConvolutionButNotToADepthwiseOne) {
  constexpr char kAtrous[] =
      R"(b = SpaceToBatchND(x, [2,2], [[2,2],[2,3]]); c = $0(b, rand[3,3,2,2])
                                fetch y = BatchToSpaceND(c, [2,2], [[0,0],[0,1]]))";
  EXPECT_THAT(Simplify(absl::Substitute(kAtrous, "Conv2D")),
              Becomes("y = Conv2D(x, f32[3,3,2,2]) padding=SAME dilations=[1,2,2,1]"));
  EXPECT_THAT(Simplify(absl::Substitute(kAtrous, "DepthwiseConv2dNative")), IsUnchanged());
}

}  // namespace
}  // namespace graphfold
