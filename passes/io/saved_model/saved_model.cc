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
#include "passes/io/graph_def/meta_graph.h"
#include "passes/io/graph_def/text_proto.h"
#include "passes/io/part_names.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

constexpr int kSchemaVersion = 1;

// Where the block that opens at `open` ends; npos if it never does.
size_t EndOfBlock(absl::string_view text, size_t open) {
  int depth = 0;
  char closer = 0;  // Of the string or comment that we are in.
  for (size_t at = open; at < text.size(); ++at) {
    const char c = text[at];
    if (closer != 0) {
      if (c == '\\' && closer != '\n') ++at;
      if (c == closer) closer = 0;
    } else if (c == '"' || c == '\'' || c == '#') {
      closer = c == '#' ? '\n' : c;
    } else if (c == '{') {
      ++depth;
    } else if (c == '}' && --depth == 0) {
      return at + 1;
    }
  }
  return absl::string_view::npos;
}

// No result keeps the object graph, so our schema does not spell it out. Lines keep their numbers.
std::string WithoutObjectGraphs(absl::string_view text) {
  constexpr absl::string_view kOpening = " object_graph_def {";
  std::string kept;
  for (size_t start = 0; (start = text.find(kOpening)) != absl::string_view::npos;) {
    const absl::string_view before = text.substr(0, start);
    const size_t end = EndOfBlock(text, start);
    const size_t last_mark = before.find_last_not_of(" \t");
    const bool starts_line = last_mark != absl::string_view::npos && before[last_mark] == '\n';
    if (!starts_line || end == absl::string_view::npos) break;
    absl::StrAppend(&kept, before);
    kept.append(absl::c_count(text.substr(start, end - start), '\n'), '\n');
    text.remove_prefix(end);
  }
  absl::StrAppend(&kept, text);
  return kept;
}

// The binary SavedModel message.
absl::StatusOr<SharedBytes> MessageOf(const ModelBytes& bytes, const Resources& resources) {
  for (const ModelBytes::Part& part : bytes.parts) {
    if (part.name == kSavedModelPart) return part.bytes;
  }
  for (const ModelBytes::Part& part : bytes.parts) {
    if (part.name != kSavedModelTextPart) continue;
    absl::StatusOr<SharedBytes> message =
        TextProtoToBinary(WithoutObjectGraphs(part.bytes.view()), tf::SavedModel(), resources);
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

bool IsAsset(const ModelBytes::Part& part) {
  return absl::c_any_of(kAssetFolders, [&](absl::string_view folder) {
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
  absl::c_copy_if(bytes.parts, std::back_inserter(state->assets), IsAsset);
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
  ModelRopes ropes{.format = v1::SAVED_MODEL};
  ropes.parts.push_back({std::string(kSavedModelPart), std::move(message)});
  for (const ModelBytes::Part& asset : model.saved->assets) {
    ropes.parts.push_back({asset.name, Rope(asset.bytes)});
  }
  return ropes;
}

}  // namespace graphfold
