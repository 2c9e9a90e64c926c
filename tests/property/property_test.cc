// Random graphs keep their values under every pass that promises so.
//
// GRAPHFOLD_SEEDS=FIRST,COUNT chooses other graphs or more of them.

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/random_graphs/random_graph.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

constexpr int kMostFailures = 10;

int FailureCount() {
  return testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count();
}

class RandomGraphs : public testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(Under, RandomGraphs,
                         testing::Values("inference", "fold_affine", "fold_old_batch_norms",
                                         "fold_batch_norms", "push_mul_into_conv",
                                         "expand_batch_norms", "lower_batch_norms",
                                         "fold_constants", "fold_branches", "inline_functions",
                                         "use_placeholder_defaults", "remove_identities",
                                         "sink_constants", "simplify_arithmetic", "simplify_layout",
                                         "simplify_convolutions", "remove_unused_nodes",
                                         "merge_duplicate_nodes", "flatten_atrous_conv",
                                         "add_default_attributes", "obfuscate_names"),
                         [](const auto& pass) { return pass.param; });

struct Seeds {
  Seeds() {
    const char* chosen = std::getenv("GRAPHFOLD_SEEDS");
    if (chosen == nullptr) return;
    EXPECT_EQ(std::sscanf(chosen, "%u,%u", &first, &count), 2);
  }

  uint32_t first = 0;
  uint32_t count = 150;
};

// The table of spellings comes after the passes, and may give any but `inference` more to do.
bool WasRespelled(const PassRun& run) {
  return run.report.passes().rbegin()->name() == "avoid_runtime_faults";
}

TEST_P(RandomGraphs, KeepTheirValues) {
  const auto [first, count] = Seeds();
  const std::string passes = GetParam();
  size_t changed = 0;
  size_t folded = 0;
  for (uint32_t seed = first; seed < first + count && FailureCount() < kMostFailures; ++seed) {
    const std::string graph = test::RandomGraph(seed);
    SCOPED_TRACE("seed " + std::to_string(seed) + ":\n" + graph);
    const PassRun run = RunPasses(passes, graph, {.check_second_run = passes == "inference"});
    ASSERT_THAT(run, Succeeds());
    if (std::getenv("GRAPHFOLD_SEEDS") == nullptr && !WasRespelled(run)) {
      EXPECT_TRUE(RunMore(passes, run).after == run.after) << "A second run changes the result.";
    }
    size_t rewrites = 0;
    for (const v1::PassReport& pass : run.report.passes()) rewrites += pass.rewrites();
    changed += rewrites > 0 ? 1 : 0;
    folded += run.report.batch_norms_folded();
  }
  std::cout << GetParam() << " changed " << changed << " of " << count << " graphs, and folded "
            << folded << " batch norms\n";
  EXPECT_GT(changed, 0) << "The graphs never reach this pass.";
}

TEST(SplitPipelines, GiveTheSameBytesInOneCommandAndInTwo) {
  const auto [first, count] = Seeds();
  const std::vector<std::string> passes = absl::StrSplit(
      "use_placeholder_defaults remove_unused_nodes inline_functions fold_branches "
      "remove_identities sink_constants fold_batch_norms fold_constants fold_affine "
      "merge_duplicate_nodes remove_unused_nodes",
      ' ');
  const RunOptions once = {.compare_values = false, .check_second_run = false};
  size_t compared = 0;
  for (uint32_t seed = first; seed < first + count && FailureCount() < kMostFailures; ++seed) {
    const std::string graph = test::RandomGraph(seed);
    const auto split = passes.begin() + 1 + static_cast<int>(seed % (passes.size() - 1));
    const PassRun start = RunPasses(absl::StrJoin(passes.begin(), split, " "), graph, once);
    if (WasRespelled(start)) continue;
    const PassRun rest = RunMore(absl::StrJoin(split, passes.end(), " "), start);
    const PassRun original = {.report = start.report, .after = start.before};
    const PassRun whole = RunMore(absl::StrJoin(passes, " "), original);
    EXPECT_TRUE(rest.after == whole.after)
        << "seed " << seed << ", before " << *split << ": " << testing::PrintToString(rest)
        << "is not " << testing::PrintToString(whole);
    ++compared;
  }
  EXPECT_GT(compared, count / 3);
}

}  // namespace
}  // namespace graphfold
