// The examples of docs/passes.md do what the page says, and leave out no pass or reason.

#include <fstream>
#include <regex>
#include <set>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "passes/pipeline/optimize.h"
#include "passes/pipeline/registry.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

std::string Page() {
  std::ostringstream text;
  text << std::ifstream(GRAPHFOLD_PASSES_PAGE).rdbuf();
  return text.str();
}

// The groups of each match, from 0.
std::vector<std::vector<std::string>> Matches(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  std::vector<std::vector<std::string>> matches;
  for (std::sregex_iterator match(text.begin(), text.end(), expression), end; match != end; ++match)
    matches.emplace_back(match->begin() + 1, match->end());
  return matches;
}

// Spells out the page's shorthands.
std::string WholeGraph(std::string graph, bool fetches_y = true) {
  const auto has = [&](const char* pattern) { return !Matches(graph, pattern).empty(); };
  graph = std::regex_replace(graph, std::regex(R"(\bbn\((\w+)\))"),
                             "FusedBatchNorm($1, params[2]) is_training=false");
  if (fetches_y) graph = std::regex_replace(graph, std::regex(R"((^|\n|; )y =)"), "$1fetch y =");
  if (has(R"([ (]conv[,)])") && !has("conv =")) graph = "conv = Conv2D(x, rand[1,1,2,2]);" + graph;
  return has(R"(\bx =)") ? graph : "x = Placeholder() f32[1,3,3,2];" + graph;
}

// Some examples have variables or do not run at all. Values are the matter of other tests.
const RunOptions kOnce = {.compare_values = false, .check_second_run = false};

TEST(PassesPage, ShowsWhatEachPassGives) {
  const auto blocks =
      Matches(Page(), "```text\n([^#]+)# (\\S+) gives(, among others,)?\n([^`]+)```");
  EXPECT_EQ(blocks.size(), Matches(Page(), "```text").size());
  for (const auto& block : blocks) {
    EXPECT_THAT(RunPasses(block[1], WholeGraph(block[0]), kOnce),
                (block[2].empty() ? Becomes : HasNodes)(block[3]));
  }
  const auto rows = Matches(Page(), R"(\n\| `([a-z_]+[^`]*)`[^|]*\|[^|\n]+\| `(.+)` \| `(.+)` \|)");
  EXPECT_FALSE(rows.empty());
  for (const auto& row : rows)
    EXPECT_THAT(RunPasses(row[0], WholeGraph(row[1]), kOnce), Becomes(row[2]));
}

TEST(PassesPage, HasEveryPassAndMarksThoseThatChangeValues) {
  for (const PassDef& pass : Passes()) {
    const std::string name(pass.name);
    const auto entries = Matches(Page(), "\n(?:###|\\|) `" + name + "(?:\\([^`]*)?`( ⚠)?");
    if (name == "inline_partitionedcall") continue;  // Named under inline_functions.
    ASSERT_EQ(entries.size(), 1) << name;
    EXPECT_EQ(!entries[0][0].empty(), pass.changes_values) << name;
  }
}

TEST(PassesPage, SpellsOutTheBuiltInPipelines) {
  const std::string words =
      absl::StrJoin(absl::StrSplit(Page(), absl::ByAnyChar(" \n"), absl::SkipEmpty()), " ");
  for (const PipelineDef& pipeline : BuiltInPipelines())
    EXPECT_TRUE(absl::StrContains(words, pipeline.passes)) << pipeline.passes;
}

TEST(PassesPage, ShowsEveryReason) {
  std::set<v1::Reason> shown;
  for (const auto& row : Matches(Page(), R"(\n\| `([A-Z_]+)` \|[^|]+\| `(.+)` \| `(.+)` \|)")) {
    v1::Reason reason = v1::REASON_UNSPECIFIED;
    ASSERT_TRUE(v1::Reason_Parse(row[0], &reason)) << row[0];
    const bool fetches_y = !absl::StrContains(row[1], "fetch z");
    EXPECT_THAT(RunPasses(row[2], WholeGraph(row[1], fetches_y), kOnce), Refuses("y", reason));
    shown.insert(reason);
  }
  EXPECT_EQ(shown.size(), v1::Reason_MAX);
}

}  // namespace
}  // namespace graphfold
