#include "passes/io/saved_model/saved_model.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/checkpoint/checkpoint_writer.h"
#include "passes/io/graph_def/meta_graph.h"
#include "passes/io/graph_def/text_proto.h"
#include "passes/io/part_names.h"
#include "passes/io/saved_model/fingerprint.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

constexpr int kSchemaVersion = 1;

// The binary SavedModel message.
absl::StatusOr<SharedBytes> MessageOf(const ModelBytes& bytes, const Resources& resources) {
  for (const ModelBytes::Part& part : bytes.parts) {
    if (part.name == kSavedModelPart) return part.bytes;
  }
  for (const ModelBytes::Part& part : bytes.parts) {
    if (part.name != kSavedModelTextPart) continue;
    absl::StatusOr<SharedBytes> message =
        TextProtoToBinary(part.bytes.view(), tf::SavedModel(), resources);
    if (!message.ok()) return WithContext(message.status(), part.name);
    return message;
  }
  return InvalidArgument("the SavedModel has no part ", Quoted(kSavedModelPart));
}

std::vector<absl::string_view> FieldsOf(absl::string_view message, int number) {
  std::vector<absl::string_view> fields;
  for (WireReader reader(message); reader.Next();) {
    if (reader.IsBytes(number)) fields.push_back(reader.bytes());
  }
  return fields;
}

std::vector<absl::string_view> TagsOf(absl::string_view meta_graph) {
  const auto info = FieldsOf(meta_graph, tf::MetaGraphDef::kMetaInfoDefFieldNumber);
  if (info.empty()) return {};
  return FieldsOf(info.front(), tf::MetaGraphDef::MetaInfoDef::kTagsFieldNumber);
}

// TensorFlow Serving loads the MetaGraph whose one tag is "serve". Lower is better.
int ServingRank(absl::string_view meta_graph) {
  const std::vector<absl::string_view> tags = TagsOf(meta_graph);
  if (!absl::c_linear_search(tags, "serve")) return 2;
  return tags.size() == 1 ? 0 : 1;
}

bool IsCopied(const ModelBytes::Part& part) {
  return IsCompanionFile(part.name) || absl::c_any_of(kAssetFolders, [&](absl::string_view folder) {
           return absl::StartsWith(part.name, absl::StrCat(folder, "/"));
         });
}

}  // namespace

absl::StatusOr<Model> ReadSavedModel(const ModelBytes& bytes, const Resources& resources) {
  GF_ASSIGN_OR_RETURN(const SharedBytes message, MessageOf(bytes, resources));
  if (message.size() > kLargestMessage) return PastLimit("saved_model.pb is past protobuf's 2 GiB");
  std::vector<absl::string_view> meta_graphs;
  WireReader reader(message.view());
  while (reader.Next()) {
    if (reader.IsBytes(tf::SavedModel::kMetaGraphsFieldNumber))
      meta_graphs.push_back(reader.bytes());
  }
  if (!reader.ok() || meta_graphs.empty()) {
    return InvalidArgument("saved_model.pb is damaged, or is not a SavedModel");
  }
  const absl::string_view chosen = *absl::c_min_element(
      meta_graphs, [](auto a, auto b) { return ServingRank(a) < ServingRank(b); });
  GF_ASSIGN_OR_RETURN(Model model, ReadMetaGraphDef(message.Share(chosen), resources));

  auto state = std::make_shared<SavedState>();
  absl::c_copy_if(bytes.parts, std::back_inserter(state->files), IsCopied);
  if (meta_graphs.size() > 1) {
    state->notes.push_back(absl::StrCat("Of the SavedModel's ", meta_graphs.size(),
                                        " MetaGraphs, only the one tagged ",
                                        Quoted(absl::StrJoin(TagsOf(chosen), ",")), " is kept."));
  }
  model.saved = std::move(state);
  return model;
}

absl::StatusOr<ModelRopes> WriteSavedModel(const Model& model) {
  GF_ASSIGN_OR_RETURN(const Rope meta_graph, WriteMetaGraphDef(model));
  tf::SavedModel head;
  head.set_saved_model_schema_version(kSchemaVersion);
  Rope message(SharedBytes(head.SerializeAsString()));
  AppendField(tf::SavedModel::kMetaGraphsFieldNumber, meta_graph, message);
  if (message.size() > kLargestMessage) {
    return PastLimit("saved_model.pb would take ", message.size(), " bytes, past protobuf's 2 GiB");
  }
  const auto summed_message = std::make_shared<const SummedBytes>(std::move(message));
  ModelRopes ropes{.format = v1::SAVED_MODEL};
  ropes.parts.push_back({std::string(kSavedModelPart)});
  ropes.parts.back().bytes.Append(summed_message);
  CheckpointRopes checkpoint;
  if (!model.checkpoint.empty()) {
    GF_ASSIGN_OR_RETURN(checkpoint, WriteCheckpoint(model.checkpoint));
    for (size_t i = 0; i < checkpoint.shards.size(); ++i) {
      ropes.parts.push_back(
          {ShardName(kVariablesPrefix, i, checkpoint.shards.size()), checkpoint.shards[i]});
    }
    ropes.parts.push_back({absl::StrCat(kVariablesPrefix, kIndexSuffix), checkpoint.index});
  }
  for (const ModelBytes::Part& file : model.saved->files) {
    ropes.parts.push_back({file.name, Rope(file.bytes)});
  }
  ropes.parts.push_back({std::string(kFingerprintPart),
                         WriteFingerprint(*model.meta, summed_message, checkpoint.index)});
  return ropes;
}

}  // namespace graphfold
