#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "passes/ops/run_op.h"

namespace graphfold {
namespace {

// tests/e2e/test_runtime_ops.py runs each op of the page beside TensorFlow.
TEST(VerificationPage, ListsEachOpThatTheRuntimeComputes) {
  std::ostringstream file;
  file << std::ifstream(GRAPHFOLD_VERIFICATION_PAGE).rdbuf();
  const std::string page = file.str();
  ASSERT_TRUE(absl::StrContains(page, "| Kind | Ops |"));
  const std::string table = page.substr(page.find("| Kind | Ops |"));
  for (int index = 0; index < static_cast<int>(Op::kNotInTable); ++index) {
    const auto op = static_cast<Op>(index);
    const bool is_listed = absl::StrContains(table, absl::StrCat("`", NameOf(op), "`"));
    EXPECT_TRUE(is_listed || !CanRun(op)) << NameOf(op);
  }
}

}  // namespace
}  // namespace graphfold
