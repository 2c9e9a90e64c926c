#include "passes/io/model_location.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"
#include "passes/io/file_bytes.h"
#include "passes/io/foreign_formats.h"
#include "passes/io/model_bytes.h"
#include "passes/io/part_names.h"
#include "passes/io/paths.h"
#include "passes/io/saved_model_folder.h"

namespace graphfold {
namespace {

namespace fs = std::filesystem;

std::string ExtensionOf(const fs::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

bool IsCheckpointPrefix(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(absl::StrCat(path.string(), kIndexSuffix), unreadable);
}

bool HasShardName(const fs::path& path) {
  const std::string extension = ExtensionOf(path);
  return absl::StartsWith(extension, kShardSuffix) && absl::StrContains(extension, "-of-");
}

// Some people give a frozen GraphDef the name saved_model.pb. That starts with a
// node, and a SavedModel with its schema version.
bool StartsLikeSavedModel(absl::string_view bytes) {
  return absl::StartsWith(bytes, "\x08") ||
         absl::StartsWith(WithoutByteOrderMark(bytes), "saved_model_schema_version");
}

void AddCheckpointFiles(const fs::path& prefix, absl::string_view part_prefix,
                        ModelLocation& model) {
  for (const fs::path& file : SortedPaths(fs::directory_iterator(FolderOf(prefix)))) {
    const std::string name = file.filename().string();
    absl::string_view suffix = name;
    if (absl::ConsumePrefix(&suffix, prefix.filename().string()) &&
        (suffix == kIndexSuffix || absl::StartsWith(suffix, kShardSuffix))) {
      model.files.push_back({absl::StrCat(part_prefix, suffix), file});
    }
  }
}

// A shell completes a prefix to the name of one of its files, so those count too.
absl::StatusOr<fs::path> FindCheckpoint(const std::string& typed) {
  if (IsCheckpointPrefix(typed)) return fs::path(typed);
  const std::string extension = ExtensionOf(typed);
  const fs::path prefix = fs::path(typed).replace_extension();
  const bool names_file = extension == kIndexSuffix || extension == ".meta" ||
                          absl::StartsWith(extension, kShardSuffix);
  if (names_file && IsCheckpointPrefix(prefix)) return prefix;
  if (fs::is_regular_file(typed)) {
    return InvalidArgument(Quoted(typed), " has no .index file beside it. If it is a checkpoint ",
                           "in the V1 format, restore it in TensorFlow and save it again");
  }
  return InvalidArgument("there is no checkpoint ", Quoted(typed), ": give the path of its .index ",
                         "file without that ending, such as train/model.ckpt-1000");
}

// TensorFlow Serving numbers the versions of a model, and serves the highest.
auto VersionOrder(const fs::path& folder) {
  const std::string name = folder.filename().string();
  const bool is_number = std::ranges::all_of(name, absl::ascii_isdigit);
  const size_t zeros = std::min(name.find_first_not_of('0'), name.size());
  const std::string number = is_number ? name.substr(zeros) : "";
  return std::tuple(is_number, number.size(), number, name);
}

// The end of a message about a folder that is no SavedModel, by what it holds instead.
std::string AdviceOnFolder(const fs::path& folder) {
  const std::vector<fs::path> entries = SortedPaths(fs::directory_iterator(folder));
  const auto suggest = [](const fs::path& path) {
    return absl::StrCat("; did you mean ", Quoted(path.string()), "?");
  };
  std::vector<fs::path> versions = entries;
  std::erase_if(versions, [](const fs::path& entry) { return !GraphFileIn(entry); });
  if (!versions.empty()) return suggest(std::ranges::max(versions, {}, VersionOrder));
  for (const fs::path& entry : entries) {
    if (FormatByExtension(entry) == v1::GRAPH_DEF) return suggest(entry);
  }
  for (const fs::path& entry : entries) {
    const std::string start = absl::StrCat(". ", Quoted(entry.filename().string()), " in it is ");
    if (ExtensionOf(entry) == kIndexSuffix) return absl::StrCat(start, kCheckpointDescription);
    if (entry.filename() == "model.json") return absl::StrCat(start, kTfjsDescription);
    if (HasKerasName(entry.string())) return absl::StrCat(start, kKerasDescription);
  }
  return "";
}

absl::StatusOr<ModelLocation> LocateSavedModel(const fs::path& folder) {
  const std::optional<std::string> graph_file = GraphFileIn(folder);
  if (!graph_file) {
    return InvalidArgument("the folder ", Quoted(folder.string()),
                           " is not a SavedModel: it has no saved_model.pb",
                           AdviceOnFolder(folder));
  }
  ModelLocation model{v1::SAVED_MODEL, folder, {{*graph_file, folder / *graph_file}}};
  const fs::path variables = folder / std::string(kVariablesPrefix);
  if (fs::is_directory(variables.parent_path())) {
    AddCheckpointFiles(variables, kVariablesPrefix, model);
  }
  for (const absl::string_view name : kAssetFolders) {
    const fs::path assets = folder / std::string(name);
    if (!fs::is_directory(assets)) continue;
    for (const fs::path& file : SortedPaths(fs::recursive_directory_iterator(
             assets, fs::directory_options::follow_directory_symlink))) {
      if (!fs::is_directory(file)) model.files.push_back({file.lexically_relative(folder), file});
    }
  }
  for (const fs::path& file : SortedPaths(fs::directory_iterator(folder))) {
    const std::string name = file.filename();
    if (IsCompanionFile(name) && fs::is_regular_file(file)) model.files.push_back({name, file});
  }
  return model;
}

absl::StatusOr<ModelLocation> LocateFileOrFolder(const std::string& path) {
  if (fs::is_directory(path)) return LocateSavedModel(path);
  if (fs::exists(path) ? HasShardName(path) : IsCheckpointPrefix(path)) {
    return InvalidArgument(Quoted(path), " is ", kCheckpointDescription);
  }
  GF_ASSIGN_OR_RETURN(const SharedBytes bytes, MapFile(path));
  if (HasKerasName(path)) {
    return InvalidArgument(Quoted(path), " is ",
                           DescribeLfsPointer(bytes.view()).value_or(kKerasDescription));
  }
  if (HasSavedModelName(path) && StartsLikeSavedModel(bytes.view())) {
    return LocateSavedModel(FolderOf(path));
  }
  return ModelLocation{
      FormatByExtension(path).value_or(v1::GRAPH_DEF), path, {{std::string(kGraphPart), path}}};
}

}  // namespace

absl::StatusOr<ModelLocation> LocateModel(const std::string& path,
                                          const std::string& checkpoint_prefix) {
  return CatchingFileErrors([&]() -> absl::StatusOr<ModelLocation> {
    GF_ASSIGN_OR_RETURN(ModelLocation model, LocateFileOrFolder(path));
    if (!checkpoint_prefix.empty()) {
      GF_ASSIGN_OR_RETURN(const fs::path prefix, FindCheckpoint(checkpoint_prefix));
      AddCheckpointFiles(prefix, kCheckpointPrefix, model);
    }
    return model;
  });
}

std::string CheckpointBeside(const fs::path& path) {
  const fs::path prefix = fs::path(path).replace_extension();
  return ExtensionOf(path) == ".meta" && IsCheckpointPrefix(prefix) ? prefix.string() : "";
}

std::optional<v1::ModelFormat> FormatByExtension(const fs::path& path) {
  const std::string extension = ExtensionOf(path);
  if (extension == ".pb") return v1::GRAPH_DEF;
  if (extension == ".pbtxt") return v1::GRAPH_DEF_TEXT;
  if (extension == ".meta") return v1::META_GRAPH_DEF;
  return std::nullopt;
}

bool HasSavedModelName(const fs::path& path) {
  const std::string name = path.filename().string();
  return name == kSavedModelPart || name == kSavedModelTextPart;
}

}  // namespace graphfold
