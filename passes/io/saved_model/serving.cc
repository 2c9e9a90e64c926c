#include "passes/io/saved_model/serving.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/checkpoint/checkpoint.h"
#include "passes/io/part_names.h"
#include "passes/io/saved_model/init_op.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/tensor_name.h"
#include "passes/ir/verifier.h"

namespace graphfold {
namespace {

constexpr char kInitSignature[] = "__saved_model_init_op";
constexpr char kTrainSignature[] = "__saved_model_train_op";
constexpr char kAssets[] = "saved_model_assets";

using Names = std::vector<std::string>;

bool HasPartsOf(const ModelBytes& bytes, absl::string_view prefix) {
  return absl::c_any_of(bytes.parts, [&](const ModelBytes::Part& part) {
    return absl::StartsWith(part.name, absl::StrCat(prefix, ".")) && !IsCompanionFile(part.name);
  });
}

// A protobuf map has no repeatable order.
template <typename Value>
absl::btree_map<std::string, const Value*> Sorted(
    const google::protobuf::Map<std::string, Value>& map) {
  absl::btree_map<std::string, const Value*> sorted;
  for (const auto& [key, value] : map) sorted[key] = &value;
  return sorted;
}

// Protobuf bounds the depth of this recursion.
void AddNames(const tf::TensorInfo& info, Names& names) {
  if (info.has_name()) names.push_back(info.name());
  if (info.has_coo_sparse()) {
    const tf::TensorInfo::CooSparse& sparse = info.coo_sparse();
    names.insert(names.end(), {sparse.indices_tensor_name(), sparse.values_tensor_name(),
                               sparse.dense_shape_tensor_name()});
  }
  for (const tf::TensorInfo& part : info.composite_tensor().components()) AddNames(part, names);
}

// Each tensor once, in our own spelling.
Names Distinct(const Names& names) {
  Names distinct;
  absl::flat_hash_set<std::string> seen;
  for (const std::string& name : names) {
    std::string spelled = Spell(ParseTensorName(name));
    if (seen.insert(spelled).second) distinct.push_back(std::move(spelled));
  }
  return distinct;
}

const Node* FindNode(const Graph& graph, absl::string_view tensor) {
  return graph.Find(ParseTensorName(tensor).node);
}

// The tensors that a loader feeds with the paths of asset files.
Names AssetInputs(const tf::MetaGraphDef& meta) {
  Names names;
  for (const tf::AssetFileDef& asset : meta.asset_file_def()) AddNames(asset.tensor_info(), names);
  const auto listed = meta.collection_def().find(kAssets);
  if (listed == meta.collection_def().end()) return names;
  for (const google::protobuf::Any& packed : listed->second.any_list().value()) {
    tf::AssetFileDef asset;
    if (asset.ParseFromString(packed.value())) AddNames(asset.tensor_info(), names);
  }
  return names;
}

absl::StatusOr<SavedValues> BindCheckpoint(const ModelBytes& bytes, const Model& model,
                                           const Resources& resources) {
  const bool is_given = HasPartsOf(bytes, kCheckpointPrefix);
  const absl::string_view prefix = is_given ? kCheckpointPrefix : kVariablesPrefix;
  const Node* restore_op =
      model.meta ? FindNode(model.graph, model.meta->saver_def().restore_op_name()) : nullptr;
  if (restore_op == nullptr && !HasPartsOf(bytes, prefix)) return SavedValues();
  // Binding relies on what the verifier checks.
  GF_RETURN_IF_ERROR(Verify(model.graph, resources.cancellation));
  absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(bytes, prefix, resources.budget);
  if (!checkpoint.ok()) {
    // A frozen model may have kept its saver, with nothing to restore.
    const std::vector<bool> restores =
        Ancestry(model.graph, restore_op == nullptr ? NodeList() : NodeList{restore_op});
    const bool has_state = absl::c_any_of(model.graph.Nodes(), [&](const Node* node) {
      return restores[node->id()] && MayHoldState(*node);
    });
    if (has_state || HasPartsOf(bytes, prefix)) return checkpoint.status();
    return SavedValues();
  }
  if (restore_op == nullptr) return SavedValues::ByName(model, *std::move(checkpoint), resources);
  return SavedValues::ByRestoreOp(model, *restore_op, *std::move(checkpoint), resources);
}

template <typename Value>
void KeepOnly(google::protobuf::Map<std::string, Value>& map,
              absl::FunctionRef<bool(const std::string&)> keep) {
  for (auto entry = map.begin(); entry != map.end();) {
    entry = keep(entry->first) ? std::next(entry) : map.erase(entry);
  }
}

// Without an object graph, tf.saved_model.load would offer this signature to callers.
void MoveInitOpOutOfSignatures(tf::MetaGraphDef& meta) {
  auto& signatures = *meta.mutable_signature_def();
  const auto& outputs = signatures[kInitSignature].outputs();
  if (outputs.contains(kInitSignature)) SetInitOp(outputs.at(kInitSignature).name(), meta);
  signatures.erase(kInitSignature);
}

void DropTraining(tf::MetaGraphDef& meta) {
  meta.clear_saver_def();
  if (meta.has_meta_info_def()) meta.mutable_meta_info_def()->clear_function_aliases();
  meta.mutable_signature_def()->erase(kTrainSignature);
  KeepOnly(*meta.mutable_collection_def(), [](const std::string& key) {
    return key == kAssets || absl::c_linear_search(kInitCollections, key);
  });
}

absl::Status ChooseSignatures(const v1::OptimizeOptions& options, bool writes_saved_model,
                              tf::MetaGraphDef& meta) {
  Names keys;
  for (const auto& [key, signature] : Sorted(meta.signature_def())) keys.push_back(Quoted(key));
  const Names chosen = ChosenSignatures(options);
  for (const std::string& key : chosen) {
    if (meta.signature_def().contains(key)) continue;
    return InvalidArgument("there is no signature ", Quoted(key), "; the model has ",
                           keys.empty() ? "none" : absl::StrJoin(keys, ", "));
  }
  // Outputs that the caller lists take the place of the signatures, if the format allows.
  const bool keeps_all = chosen.empty() && (options.outputs().empty() || writes_saved_model);
  KeepOnly(*meta.mutable_signature_def(),
           [&](const std::string& key) { return keeps_all || absl::c_linear_search(chosen, key); });
  return absl::OkStatus();
}

// A placeholder that becomes a constant is no longer an input of any signature.
void DropConstantInputs(const SavedState& state, tf::MetaGraphDef& meta) {
  absl::flat_hash_set<absl::string_view> constants;
  for (const auto& [name, tensors] : state.tensors_to_set) {
    for (const std::string& tensor : tensors) constants.insert(ParseTensorName(tensor).node);
  }
  for (auto& entry : *meta.mutable_signature_def()) {
    auto& inputs = *entry.second.mutable_inputs();
    KeepOnly(inputs, [&](const std::string& key) {
      return !constants.contains(ParseTensorName(inputs.at(key).name()).node);
    });
    KeepOnly(*entry.second.mutable_defaults(),
             [&](const std::string& key) { return inputs.contains(key); });
  }
}

void TakeEndsFromSignatures(Model& model) {
  for (const auto& [key, signature] : Sorted(model.meta->signature_def())) {
    for (const auto& [name, info] : Sorted(signature->inputs())) AddNames(*info, model.inputs);
    for (const auto& [name, info] : Sorted(signature->outputs())) AddNames(*info, model.outputs);
    model.inputs_given = true;
  }
  if (model.inputs_given) absl::c_copy(AssetInputs(*model.meta), std::back_inserter(model.inputs));
  model.inputs = Distinct(model.inputs);
  model.outputs = Distinct(model.outputs);
}

std::string Describe(const google::protobuf::Map<std::string, tf::TensorInfo>& tensors) {
  Names clauses;
  for (const auto& [key, info] : Sorted(tensors)) {
    clauses.push_back(
        absl::StrCat(Quoted(key), " as ", Quoted(absl::StrJoin(TensorsOf(*info), ","))));
  }
  return clauses.empty() ? "nothing" : absl::StrJoin(clauses, ", ");
}

// A GraphDef has no signatures, and its tensors often have other names than their keys.
void NoteSignatures(const tf::MetaGraphDef& meta, SavedState& state) {
  for (const auto& [key, signature] : Sorted(meta.signature_def())) {
    state.notes.push_back(absl::StrCat("The signature ", Quoted(key), " takes ",
                                       Describe(signature->inputs()), " and gives ",
                                       Describe(signature->outputs()), "."));
  }
}

// A GraphDef cannot name its init op, so the user must; one that does nothing goes.
void LeaveInitToUser(Model& model, SavedState& state) {
  bool is_needed = false;
  for (const Node* init : InitOps(model)) {
    if (init->op() == Op::kNoOp && init->controls().empty()) continue;
    is_needed = true;
    state.notes.push_back(absl::StrCat(
        "Run the op ", Quoted(init->name()), " once after loading the graph",
        AssetInputs(*model.meta).empty() ? "."
                                         : ", with the path of each asset fed to its input."));
  }
  if (is_needed) return;
  for (const char* key : kInitCollections) model.meta->mutable_collection_def()->erase(key);
}

absl::Status CheckInputsAreInSignatures(const v1::OptimizeOptions& options, const Model& model) {
  for (const std::string& input : options.inputs()) {
    const absl::string_view name = absl::StripAsciiWhitespace(input);
    if (name.empty() || absl::c_linear_search(model.inputs, Spell(ParseTensorName(name)))) continue;
    return InvalidArgument("a SavedModel keeps the inputs of its signatures, and ", Quoted(name),
                           " is none of them; write a .pb to cut the graph there");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Names> TensorsMeantBy(const std::string& name, const Model& model) {
  if (model.meta == nullptr) return Names{name};
  Names tensors;
  for (const auto& [key, signature] : Sorted(model.meta->signature_def())) {
    const auto input = signature->inputs().find(name);
    if (input == signature->inputs().end()) continue;
    if (!input->second.has_name()) {
      return InvalidArgument("cannot set ", Quoted(name), ": it is sparse or ragged");
    }
    tensors.push_back(input->second.name());
  }
  if (tensors.empty()) return Names{name};
  tensors = Distinct(tensors);
  const Node* namesake = model.graph.Find(name);
  if (namesake != nullptr && HasTrait(*namesake, kTakesFeed) &&
      !absl::c_linear_search(tensors, name)) {
    return InvalidArgument("cannot set ", Quoted(name), ": it is a placeholder, and also a ",
                           "signature's key for another; say ", Quoted(name + ":0"), " or ",
                           Quoted(tensors.front() + ":0"));
  }
  return tensors;
}

Names TensorsOf(const tf::TensorInfo& info) {
  Names names;
  AddNames(info, names);
  return names;
}

Names ChosenSignatures(const v1::OptimizeOptions& options) {
  Names keys(options.signatures().begin(), options.signatures().end());
  keys.push_back(options.signature());
  std::erase(keys, "");
  return keys;
}

v1::ModelFormat OutputFormatOf(const ModelBytes& bytes, const v1::OptimizeOptions& options) {
  const v1::ModelFormat asked = options.output_format();
  return asked == v1::MODEL_FORMAT_UNSPECIFIED ? bytes.format : asked;
}

bool IsForServing(const ModelBytes& bytes) {
  return bytes.format == v1::SAVED_MODEL || HasPartsOf(bytes, kCheckpointPrefix);
}

absl::Status PrepareForServing(const ModelBytes& bytes, const v1::OptimizeOptions& options,
                               const Resources& resources, Model& model) {
  SavedState state = model.saved ? *model.saved : SavedState();
  GF_ASSIGN_OR_RETURN(state.values, BindCheckpoint(bytes, model, resources));
  // A model that was loaded and saved again makes its tables in calls, which inlining would lose.
  for (const Node* node : model.graph.Nodes()) {
    if (node->op() == Op::kStatefulPartitionedCall && state.values.Has(*node)) {
      model.graph.MarkRequested(node->output());
    }
  }

  const bool writes_saved_model = OutputFormatOf(bytes, options) == v1::SAVED_MODEL;
  if (model.meta) {
    state.objects.reset(model.meta->release_object_graph_def());
    DropTraining(*model.meta);
    MoveInitOpOutOfSignatures(*model.meta);
    GF_RETURN_IF_ERROR(ChooseSignatures(options, writes_saved_model, *model.meta));
    for (const auto& [name, value] : Sorted(options.constants())) {
      GF_ASSIGN_OR_RETURN(state.tensors_to_set[name], TensorsMeantBy(name, model));
    }
    DropConstantInputs(state, *model.meta);
    if (!writes_saved_model) {
      NoteSignatures(*model.meta, state);
      LeaveInitToUser(model, state);
    }
    TakeEndsFromSignatures(model);
  }
  model.saved = std::make_shared<const SavedState>(std::move(state));
  return writes_saved_model ? CheckInputsAreInSignatures(options, model) : absl::OkStatus();
}

}  // namespace graphfold
