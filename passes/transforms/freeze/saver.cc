#include "passes/transforms/freeze/saver.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/ops/op_record.h"
#include "passes/rewrite/rewriter.h"

namespace graphfold {
namespace {

Value AddStrings(absl::string_view name, const Shape& shape,
                 absl::Span<const absl::string_view> values, Rewriter& rewriter) {
  // These are names that a model of at most 2 GiB holds already.
  return rewriter.Add(name, Constant(StoredTensor::OfStrings(shape, values).value())).output();
}

AttrValue TypeOf(const StoredTensor& tensor) { return AttrValue::Type(tensor.dtype()); }

// The op that gives `resource` its tensors, which are still to be appended as inputs.
Operation Assignment(const SavedResource& resource) {
  const Node& node = *resource.node;
  const AttrValue dtype = TypeOf(resource.tensors.front());
  if (!HasTrait(node, kIsVariable)) {
    return {node.output_is_ref() ? Op::kLookupTableImport : Op::kLookupTableImportV2,
            {node.output()},
            {{"Tin", dtype}, {"Tout", TypeOf(resource.tensors.back())}}};
  }
  if (!node.output_is_ref()) return {Op::kAssignVariableOp, {node.output()}, {{"dtype", dtype}}};
  return {Op::kAssign, {node.output()}, {{"T", dtype}, {"validate_shape", AttrValue::Bool(false)}}};
}

// The op whose outputs are the tensors of `resource`.
Operation Snapshot(const SavedResource& resource) {
  const Node& node = *resource.node;
  const AttrValue dtype = TypeOf(resource.tensors.front());
  if (!HasTrait(node, kIsVariable)) {
    return {node.output_is_ref() ? Op::kLookupTableExport : Op::kLookupTableExportV2,
            {node.output()},
            {{"Tkeys", dtype}, {"Tvalues", TypeOf(resource.tensors.back())}}};
  }
  if (!node.output_is_ref()) return {Op::kReadVariableOp, {node.output()}, {{"dtype", dtype}}};
  return {Op::kIdentity, {node.output()}, {{"T", dtype}}};
}

// Without an object graph, tf.saved_model.load knows only the variables of this collection, and
// would leave the others out of a model that is saved again.
void ListVariable(const Node& variable, const Node& snapshot, tf::MetaGraphDef& meta) {
  if (meta.has_object_graph_def() || !HasTrait(variable, kIsVariable)) return;
  tf::VariableDef record;
  record.set_variable_name(absl::StrCat(variable.name(), ":0"));
  // The first value is gone, so initializing the variable leaves it as it was restored.
  record.set_initializer_name(std::string(snapshot.name()));
  record.set_snapshot_name(absl::StrCat(snapshot.name(), ":0"));
  record.set_is_resource(!variable.output_is_ref());
  tf::CollectionDef& variables = (*meta.mutable_collection_def())["variables"];
  variables.mutable_bytes_list()->add_value(record.SerializeAsString());
}

void AddTransfers(absl::Span<const SavedResource> resources, Value path, const Node& restored,
                  const Node& saved, tf::MetaGraphDef& meta, Rewriter& rewriter) {
  std::vector<absl::string_view> keys;
  std::vector<DType> dtypes;
  for (const SavedResource& resource : resources) {
    keys.insert(keys.end(), resource.keys.begin(), resource.keys.end());
    for (const StoredTensor& tensor : resource.tensors) dtypes.push_back(tensor.dtype());
  }
  const Shape count = {std::ssize(keys)};
  const std::vector<absl::string_view> whole(keys.size());
  Operation transfer = {Op::kRestoreV2,
                        {path, AddStrings("save/keys", count, keys, rewriter),
                         AddStrings("save/slices", count, whole, rewriter)},
                        {{"dtypes", AttrValue::Types(dtypes)}}};
  const Node& restore = rewriter.Add("save/RestoreV2", transfer);
  transfer.op = Op::kSaveV2;
  int port = 0;
  for (const SavedResource& resource : resources) {
    const Node& node = *resource.node;
    const Node& snapshot =
        rewriter.Add(absl::StrCat("save/read/", node.name()), Snapshot(resource), node.device());
    Operation assignment = Assignment(resource);
    for (int i = 0; i < std::ssize(resource.tensors); ++i) {
      assignment.inputs.push_back(restore.output(port++));
      transfer.inputs.push_back(snapshot.output(i));
    }
    rewriter.AddControl(restored, rewriter.Add(absl::StrCat("save/assign/", node.name()),
                                               std::move(assignment), node.device()));
    ListVariable(node, snapshot, meta);
  }
  rewriter.AddControl(saved, rewriter.Add("save/SaveV2", std::move(transfer)));
}

}  // namespace

void AddSaver(absl::Span<const SavedResource> resources, Model& model) {
  for (const SavedResource& resource : resources) {
    for (size_t i = 0; i < resource.keys.size(); ++i)
      model.checkpoint.tensors.emplace(resource.keys[i], resource.tensors[i]);
  }
  // A loader that finds a checkpoint looks for a saver, even if only Python has use for it.
  if (model.checkpoint.empty()) return;
  Rewriter rewriter(model.graph, /*keep_diffs=*/false);
  rewriter.Begin("add_saver");
  const Value path = AddStrings("save/path", {}, {"model"}, rewriter);
  const Node& restored = rewriter.Add("save/restore_all", {Op::kNoOp});
  const Node& saved = rewriter.Add("save/save_all", Typed(Op::kIdentity, DType::kString, {path}));
  if (!resources.empty()) AddTransfers(resources, path, restored, saved, *model.meta, rewriter);
  rewriter.Finish();
  tf::SaverDef& saver = *model.meta->mutable_saver_def();
  saver.set_filename_tensor_name(absl::StrCat(path.node->name(), ":0"));
  saver.set_save_tensor_name(absl::StrCat(saved.name(), ":0"));
  saver.set_restore_op_name(std::string(restored.name()));
  saver.set_version(tf::SaverDef::V2);
}

}  // namespace graphfold
