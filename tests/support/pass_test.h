#pragma once

// The harness for pass tests. graph_text.h describes the text of a graph.
//
//   EXPECT_THAT(RunPasses("push_mul_into_conv", R"(
//       x = Placeholder() f32[1,5,7,3]
//       conv = Conv2D(x, rand[2,2,3,6])
//       fetch y = Mul(conv, rand[6]))"),
//     Becomes("y = Conv2D(x, f32[2,2,3,6])"));

#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "graphfold/v1/report.pb.h"
#include "gtest/gtest.h"

namespace graphfold {

struct RunOptions {
  // As `--set` gives them. The original graph is fed the same values.
  std::map<std::string, std::string> set;
  // Turn off for a pass that changes values, or an op that the interpreter lacks.
  bool compare_values = true;
  bool check_second_run = true;
};

struct PassRun {
  absl::Status status;
  v1::Report report;
  // Serialized GraphDefs.
  std::string before;
  std::string after;

  // These look at the main graph of the result, and throw if `node` is not in it.
  int Count(const std::string& op) const;
  // In the order of the file.
  std::vector<std::string> NodeNames() const;
  std::vector<std::string> FunctionNames() const;
  // The elements of a Const.
  std::vector<double> Values(const std::string& node) const;
  // Spelled as in graph text; "none" if it is absent.
  std::string Attribute(const std::string& node, const std::string& name) const;
};

// Prints the status, the result and the remarks.
void PrintTo(const PassRun& run, std::ostream* out);

// Runs Optimize() on the bytes of `graph`. If that succeeds, the current test fails
// unless the result is well formed, its fetched values are those of the original,
// and a second run changes nothing. Nodes marked `feed` are the inputs, and those
// marked `fetch` the outputs.
PassRun RunPasses(const std::string& passes, const std::string& graph,
                  const RunOptions& options = {});

// Runs `passes` on the result of `earlier`, as a second command would, and checks nothing.
PassRun RunMore(const std::string& passes, const PassRun& earlier);

// `graph` as a serialized GraphDef.
std::string GraphBytes(const std::string& graph);

// The result has these nodes, in any order, and besides them only Const and
// Placeholder nodes. Inputs must match, control inputs in any order; attributes and
// a device only if they are given.
//
// As an input, `f32[2,3]` matches any such Const, `f32[2]{1,2}` or `2.5` one with
// those values, and `_` anything. `$a` stands for a name that the test does not fix;
// a later line must use it as an input.
testing::Matcher<const PassRun&> Becomes(const std::string& nodes);
// As Becomes(), but other nodes may be there too.
testing::Matcher<const PassRun&> HasNodes(const std::string& nodes);
// The result has none of these ops.
testing::Matcher<const PassRun&> HasNoOps(const std::vector<std::string>& ops);
// The report has this remark. An empty `blocker` matches any.
testing::Matcher<const PassRun&> Refuses(const std::string& node, v1::Reason reason,
                                         const std::string& blocker = "");
// The result equals the original.
testing::Matcher<const PassRun&> IsUnchanged();
// The run succeeded, so the checks of RunPasses() were made.
testing::Matcher<const PassRun&> Succeeds();
// The run failed with a message that contains `text`.
testing::Matcher<const PassRun&> Fails(const std::string& text,
                                       absl::StatusCode code = absl::StatusCode::kInvalidArgument);

}  // namespace graphfold
