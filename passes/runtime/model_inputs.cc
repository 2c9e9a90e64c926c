#include "passes/runtime/model_inputs.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/analysis/shapes.h"
#include "passes/base/status_macros.h"
#include "passes/ir/tensor_name.h"

namespace graphfold {
namespace {

absl::flat_hash_map<std::string, std::vector<std::string>> KeysByTensor(const Model& model) {
  absl::flat_hash_map<std::string, std::vector<std::string>> keys;
  if (model.meta == nullptr) return keys;
  for (const auto& [name, signature] : model.meta->signature_def()) {
    for (const auto& [key, info] : signature.inputs())
      keys[Spell(ParseTensorName(info.name()))].push_back(key);
  }
  return keys;
}

}  // namespace

absl::StatusOr<std::vector<ModelInput>> InputsOf(const Model& model) {
  auto keys = KeysByTensor(model);
  std::vector<ModelInput> inputs;
  for (const std::string& name : model.inputs) {
    GF_ASSIGN_OR_RETURN(const Value value, FindValue(model.graph, name, "input"));
    if (SizeOf(value.dtype()) == 0) continue;
    ModelInput input{.label = name, .value = value, .keys = keys[name]};
    // A protobuf map has no order.
    std::ranges::sort(input.keys);
    if (!input.keys.empty()) input.label = input.keys.front();
    if (HasTrait(*value.node, kTakesFeed)) input.shape = PlaceholderShape(*value.node, model.graph);
    inputs.push_back(std::move(input));
  }
  return inputs;
}

}  // namespace graphfold
