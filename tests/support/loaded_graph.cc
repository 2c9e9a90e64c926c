#include "tests/support/loaded_graph.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "passes/io/graph_def/graph_def.h"
#include "passes/ir/tensor_name.h"
#include "tests/support/graph_def.h"

namespace graphfold::test {

Graph LoadGraph(const std::string& text) {
  const TestGraph built = BuildGraph(text);
  absl::StatusOr<Module> module = ReadGraphDef(SharedBytes(built.def.SerializeAsString()), {});
  Require(module.ok(), module.status().ToString());
  Graph& graph = module->graph;
  for (const std::string& name : built.feeds) graph.MarkFed(NodeOf(graph, name));
  for (const std::string& name : built.fetches) {
    graph.MarkRequested(FindValue(graph, name, "output").value());
  }
  return std::move(graph);
}

const Node& NodeOf(const Graph& graph, const std::string& name) {
  const Node* node = graph.Find(name);
  Require(node != nullptr, "there is no node " + name);
  return *node;
}

std::string Outline(const Graph& graph) {
  std::vector<std::string> lines;
  for (const Node* node : graph.Nodes()) {
    std::vector<std::string> inputs;
    for (const Value input : node->inputs()) inputs.push_back(Spell(input));
    for (const Link& link : node->controls())
      inputs.push_back(absl::StrCat("^", link.node->name()));
    std::sort(inputs.begin() + node->input_count(), inputs.end());
    lines.push_back(
        absl::StrCat(node->name(), "=", node->op_name(), "(", absl::StrJoin(inputs, ","), ")"));
  }
  return absl::StrJoin(lines, " ");
}

std::string Names(const NodeList& nodes) {
  return absl::StrJoin(
      nodes, " ", [](std::string* out, const Node* node) { absl::StrAppend(out, node->name()); });
}

}  // namespace graphfold::test
