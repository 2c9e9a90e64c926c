// A limit gives a refusal, and never another result.

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "passes/base/errors.h"
#include "passes/pipeline/optimize.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

absl::StatusOr<std::string> ResultOf(const std::string& bytes, const Environment& environment,
                                     const v1::OptimizeOptions& options = {}) {
  const absl::StatusOr<Optimized> result = Optimize(
      {v1::GRAPH_DEF, {{std::string(kGraphPart), SharedBytes(bytes)}}}, options, environment);
  if (!result.ok()) return result.status();
  return result->model.parts.at(0).bytes.Flatten();
}

Environment WithBudget(size_t bytes) { return {.resources = {.budget = MemoryBudget(bytes)}}; }

// A host with room for this many bytes outside the budget.
Environment WithRoom(size_t bytes) {
  return {.resources = {.claim_nodes = [left = bytes / kBytesPerNode](size_t nodes) mutable {
            if (nodes > left) return PastLimit("no room");
            left -= nodes;
            return absl::OkStatus();
          }}};
}

// `layer` once for each $0 from 1 up, where $1 is the one before.
std::string Repeated(const std::string& start, const std::string& layer, int count) {
  std::string graph = start;
  for (int i = 1; i <= count; ++i) absl::StrAppend(&graph, "\n", absl::Substitute(layer, i, i - 1));
  return GraphBytes(graph);
}

TEST(Budget, GivesTheSameBytesOrARefusalAtEverySize) {
  const std::string graph = Repeated("x0 = Placeholder() f32[1,32]", R"(
      wide$0 = Cast(f16[32,32]{rand}) DstT=f32; turned$0 = Transpose(wide$0, [1,0])
      dense$0 = MatMul(x$1, turned$0); scaled$0 = Mul(dense$0, rand[32]); x$0 = Tanh(scaled$0))",
                                     6);
  const std::string expected = ResultOf(graph, {}).value();
  int refusals = 0;
  int results = 0;
  for (size_t budget = 0; budget < 80'000; budget += 3000) {
    const absl::StatusOr<std::string> result = ResultOf(graph, WithBudget(budget));
    EXPECT_TRUE(result.ok() ? *result == expected : absl::IsResourceExhausted(result.status()))
        << budget;
    ++(result.ok() ? results : refusals);
  }
  EXPECT_GT(refusals, 0);
  EXPECT_GT(results, 0);
}

TEST(Budget, ForgetsARefusalWithTheRequestThatMetIt) {
  const Environment environment = WithBudget(1000);
  EXPECT_TRUE(
      absl::IsResourceExhausted(ResultOf(GraphBytes("y = Neg(rand[300])"), environment).status()));
  EXPECT_TRUE(ResultOf(GraphBytes("y = Neg(rand[30])"), environment).ok());
}

TEST(Budget, NeedNotHoldValuesThatAreOnlyLookedAt) {
  const std::string graph =
      Repeated("x0 = Placeholder() f32[512,512]",
               "fill$0 = Fill([512,512], $0.5); x$0 = Maximum(x$1, fill$0)", 12);
  EXPECT_EQ(ResultOf(graph, WithBudget(7 * kMebibyte)), ResultOf(graph, {}));
}

TEST(Budget, HoldsOneCopyOfAnExpressionThatEachStepRepeats) {
  const std::string graph = Repeated("x0 = Placeholder() f32[1,64]; w = rand[64,64]",
                                     "t$0 = Transpose(w, [1,0]); x$0 = MatMul(x$1, t$0)", 30);
  const absl::StatusOr<std::string> result = ResultOf(graph, WithBudget(20'000));
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_LT(result->size(), graph.size());
}

TEST(Room, IsClaimedForANameThatManyNodesComeToRead) {
  const std::string name(20'000, 'n');
  const std::string graph =
      Repeated(absl::StrCat(name, " = Placeholder() f32[1]; same = Identity(", name, "); x0 = 1.0"),
               "x$0 = Maximum(x$1, same)", 500);
  v1::OptimizeOptions options;
  options.set_omit_diffs(true);
  EXPECT_TRUE(
      absl::IsResourceExhausted(ResultOf(graph, WithRoom(8 * kMebibyte), options).status()));
  EXPECT_TRUE(ResultOf(graph, WithRoom(16 * kMebibyte), options).ok());
  options.set_omit_diffs(false);
  EXPECT_TRUE(
      absl::IsResourceExhausted(ResultOf(graph, WithRoom(16 * kMebibyte), options).status()));
}

TEST(Room, IsClaimedForWhatAPassCopiesToEachNode) {
  const std::string graph = Repeated("x0 = Placeholder() f32[1]", "x$0 = Relu(x$1)", 500);
  v1::OptimizeOptions options;
  options.set_passes(absl::StrCat("set_device(device=", std::string(20'000, 'd'), ")"));
  EXPECT_TRUE(
      absl::IsResourceExhausted(ResultOf(graph, WithRoom(8 * kMebibyte), options).status()));
}

}  // namespace
}  // namespace graphfold
