#include "passes/io/saved_model/init_op.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/ir/tensor_name.h"

namespace graphfold {

NodeList InitOps(const Model& model) {
  if (model.meta == nullptr) return {};
  NodeList ops;
  for (const char* key : kInitCollections) {
    const auto found = model.meta->collection_def().find(key);
    if (found == model.meta->collection_def().end()) continue;
    for (const std::string& name : found->second.node_list().value()) {
      if (const Node* node = model.graph.Find(ParseTensorName(name).node)) ops.push_back(node);
    }
  }
  absl::c_sort(ops, [](const Node* a, const Node* b) { return a->id() < b->id(); });
  ops.erase(std::unique(ops.begin(), ops.end()), ops.end());
  return ops;
}

void SetInitOp(absl::string_view name, tf::MetaGraphDef& meta) {
  for (const char* key : kInitCollections) meta.mutable_collection_def()->erase(key);
  (*meta.mutable_collection_def())[kMainOp].mutable_node_list()->add_value(std::string(name));
}

}  // namespace graphfold
