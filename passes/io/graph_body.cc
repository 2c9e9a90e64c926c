#include "passes/io/graph_body.h"

#include <utility>
#include <vector>

namespace graphfold {

GraphBody GraphBody::Above(const Graph& graph, NodeList roots) {
  const std::vector<bool> needed = Ancestry(graph, std::move(roots));
  GraphBody result{.nodes = graph.Nodes()};
  std::erase_if(result.nodes, [&](const Node* node) { return !needed[node->id()]; });

  std::vector<int> index_of(graph.id_limit());
  int count = 0;
  for (const Node* node : result.nodes) index_of[node->id()] = count++;
  for (const Node* node : result.nodes) {
    FunctionBody::BodyNode& copy = result.body.nodes.emplace_back();
    copy.name = node->name();
    copy.def = &node->def();
    copy.attrs.assign(node->attrs().begin(), node->attrs().end());
    for (const Input& input : node->inputs()) {
      copy.inputs.push_back({index_of[input.node->id()], input.port});
    }
  }
  return result;
}

}  // namespace graphfold
