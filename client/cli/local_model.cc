#include "client/cli/local_model.h"

#include <algorithm>
#include <utility>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_files.h"
#include "passes/io/model_format.h"
#include "passes/ir/tensor_name.h"

namespace graphfold {

absl::StatusOr<LocalModel> LocalModel::Read(const std::string& path,
                                            const std::string& checkpoint_prefix) {
  GF_ASSIGN_OR_RETURN(ModelBytes bytes, ReadModelFiles(path, checkpoint_prefix));
  absl::StatusOr<Model> model = ReadModel(bytes, {}, {});
  if (!model.ok()) return WithContext(model.status(), Quoted(path));
  return LocalModel{std::move(bytes), *std::move(model)};
}

v1::NodeState StateOf(const Node& node) {
  v1::NodeState state;
  state.set_name(std::string(node.name()));
  state.set_op(std::string(node.op_name()));
  for (const Input& input : node.inputs()) state.add_inputs(Spell(input));
  NodeList controls = NodesOf(node.controls());
  std::ranges::sort(controls, {}, &Node::name);
  for (const Node* source : controls)
    state.add_inputs(Spell({source->name(), TensorName::kControlPort}));
  return state;
}

}  // namespace graphfold
