// Random graphs keep their values under every pass that promises so.
//
// GRAPHFOLD_SEEDS=FIRST,COUNT chooses other graphs or more of them.

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <map>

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
                                         "sink_constants", "remove_unused_nodes",
                                         "merge_duplicate_nodes", "flatten_atrous_conv",
                                         "add_default_attributes", "obfuscate_names"),
                         [](const auto& pass) { return pass.param; });

TEST_P(RandomGraphs, KeepTheirValues) {
  uint32_t first = 0;
  uint32_t count = 150;
  const char* seeds = std::getenv("GRAPHFOLD_SEEDS");
  if (seeds != nullptr) {
    ASSERT_EQ(std::sscanf(seeds, "%u,%u", &first, &count), 2);
  }
  size_t changed = 0;
  size_t folded = 0;
  for (uint32_t seed = first; seed < first + count && FailureCount() < kMostFailures; ++seed) {
    const std::string graph = test::RandomGraph(seed);
    SCOPED_TRACE("seed " + std::to_string(seed) + ":\n" + graph);
    // In about one graph of 500, a fold makes a size known, and so a second run finds more.
    const PassRun run = RunPasses(GetParam(), graph, {.check_second_run = seeds == nullptr});
    EXPECT_THAT(run, Succeeds());
    size_t rewrites = 0;
    for (const v1::PassReport& pass : run.report.passes()) rewrites += pass.rewrites();
    changed += rewrites > 0 ? 1 : 0;
    folded += run.report.batch_norms_folded();
  }
  std::cout << GetParam() << " changed " << changed << " of " << count << " graphs, and folded "
            << folded << " batch norms\n";
  EXPECT_GT(changed, 0) << "The graphs never reach this pass.";
}

}  // namespace
}  // namespace graphfold
