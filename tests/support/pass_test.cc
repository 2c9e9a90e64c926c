#include "tests/support/pass_test.h"

#include <stdexcept>

#include "passes/pipeline/optimize.h"
#include "tests/support/graph_def.h"
#include "tests/support/same_values.h"

namespace graphfold {
namespace {

tf::NodeDef NodeNamed(const std::string& graph, const std::string& name) {
  const tf::GraphDef parsed = test::ParseGraphDef(graph);
  for (const tf::NodeDef& node : parsed.node()) {
    if (node.name() == name) return node;
  }
  throw std::runtime_error("no node " + name + " in:\n" + test::PrintGraph(parsed));
}

PassRun RunOnce(const std::string& graph, const v1::OptimizeOptions& options) {
  absl::StatusOr<Optimized> result =
      Optimize({v1::GRAPH_DEF, {{std::string(kGraphPart), SharedBytes(graph)}}}, options);
  if (!result.ok()) return {.status = result.status(), .before = graph};
  return {absl::OkStatus(), result->report, graph, result->model.parts.at(0).bytes.Flatten()};
}

}  // namespace

int PassRun::Count(const std::string& op) const {
  const tf::GraphDef graph = test::ParseGraphDef(after);
  int count = 0;
  for (const tf::NodeDef& node : graph.node()) count += node.op() == op ? 1 : 0;
  return count;
}

std::vector<std::string> PassRun::NodeNames() const {
  const tf::GraphDef graph = test::ParseGraphDef(after);
  std::vector<std::string> names;
  for (const tf::NodeDef& node : graph.node()) names.push_back(node.name());
  return names;
}

std::vector<std::string> PassRun::FunctionNames() const {
  const tf::GraphDef graph = test::ParseGraphDef(after);
  std::vector<std::string> names;
  for (const auto& function : graph.library().function()) {
    names.push_back(function.signature().name());
  }
  return names;
}

std::vector<double> PassRun::Values(const std::string& node) const {
  const tf::NodeDef found = NodeNamed(after, node);
  test::Require(found.op() == "Const", node + " is a " + found.op());
  return test::Decode(found.attr().at("value").tensor()).values;
}

std::string PassRun::Attribute(const std::string& node, const std::string& name) const {
  const tf::NodeDef found = NodeNamed(after, node);
  return found.attr().contains(name) ? test::AttrText(found.attr().at(name)) : "none";
}

void PrintTo(const PassRun& run, std::ostream* out) {
  *out << run.status << "\n" << test::PrintGraph(test::ParseGraphDef(run.after));
  for (const v1::Remark& remark : run.report.remarks()) {
    *out << "  # " << remark.node() << ": " << v1::Reason_Name(remark.reason()) << " at "
         << remark.blocker() << ": " << remark.message() << "\n";
  }
}

PassRun RunPasses(const std::string& passes, const std::string& graph, const RunOptions& options) {
  const test::TestGraph original = test::BuildGraph(graph);
  v1::OptimizeOptions request;
  request.set_passes(passes);
  for (const std::string& name : original.feeds) request.add_inputs(name);
  for (const std::string& name : original.fetches) request.add_outputs(name);
  request.mutable_constants()->insert(options.set.begin(), options.set.end());
  PassRun run = RunOnce(original.def.SerializeAsString(), request);
  if (!run.status.ok()) return run;

  const tf::GraphDef result = test::ParseGraphDef(run.after);
  if (test::StructuralFault(original.def).empty()) {
    EXPECT_EQ(test::StructuralFault(result), "") << testing::PrintToString(run);
  }
  if (request.outputs().empty()) *request.mutable_outputs() = run.report.outputs();
  // An unchanged graph has its values, and need not be one that can run.
  if (options.compare_values && run.after != run.before) {
    const std::vector<std::string> fetches(request.outputs().begin(), request.outputs().end());
    EXPECT_EQ(test::ValueDifference(original, result, fetches, options.set), "")
        << testing::PrintToString(run);
  }
  if (options.check_second_run) {
    request.clear_constants();
    // An input that was inferred stays one, even if the result no longer needs it.
    if (run.Count("PlaceholderWithDefault") == 0) *request.mutable_inputs() = run.report.inputs();
    const PassRun again = RunOnce(run.after, request);
    EXPECT_TRUE(again.after == run.after)
        << "A second run changes the result from " << testing::PrintToString(run) << "to "
        << testing::PrintToString(again);
  }
  return run;
}

PassRun RunMore(const std::string& passes, const PassRun& earlier) {
  v1::OptimizeOptions request;
  request.set_passes(passes);
  *request.mutable_inputs() = earlier.report.inputs();
  *request.mutable_outputs() = earlier.report.outputs();
  return RunOnce(earlier.after, request);
}

std::string GraphBytes(const std::string& graph) {
  return test::BuildGraph(graph).def.SerializeAsString();
}

}  // namespace graphfold
