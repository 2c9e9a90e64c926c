#include "passes/io/saved_model_folder.h"

#include <fnmatch.h>

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/io/file_bytes.h"
#include "passes/io/part_names.h"
#include "passes/io/paths.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFilePatterns[] = {
    "saved_model.pb",
    "saved_model.pbtxt",
    "fingerprint.pb",
    "keras_metadata.pb",
    "debug/saved_model_debug_info.pb",
    "variables/variables.index",
    "variables/variables.data-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]"};
constexpr absl::string_view kFolders[] = {"variables", "assets", "assets.extra", "debug"};

// The fields that `numbers` lead to, from one message into the next.
std::vector<absl::string_view> NestedFields(std::vector<absl::string_view> messages,
                                            std::initializer_list<int> numbers) {
  for (const int number : numbers) {
    std::vector<absl::string_view> fields;
    for (const absl::string_view message : messages) {
      for (WireReader reader(message); reader.Next();) {
        if (reader.IsBytes(number)) fields.push_back(reader.bytes());
      }
    }
    messages = std::move(fields);
  }
  return messages;
}

// The assets that the model in `folder` lists; none if it is text or cannot be read.
std::set<std::string> ListedAssets(const fs::path& folder) {
  const absl::StatusOr<SharedBytes> bytes = MapFile(folder / std::string(kSavedModelPart));
  if (!bytes.ok() || bytes->size() > kLargestMessage) return {};
  const auto meta_graphs = NestedFields({bytes->view()}, {tf::SavedModel::kMetaGraphsFieldNumber});
  auto assets = NestedFields(meta_graphs, {tf::MetaGraphDef::kAssetFileDefFieldNumber});
  // TensorFlow 1 packs them into a collection.
  constexpr int kMapValue = 2;
  for (const absl::string_view packed :
       NestedFields(meta_graphs, {tf::MetaGraphDef::kCollectionDefFieldNumber, kMapValue,
                                  tf::CollectionDef::kAnyListFieldNumber,
                                  tf::CollectionDef::AnyList::kValueFieldNumber})) {
    if (!absl::StrContains(packed, ".AssetFileDef")) continue;
    absl::c_copy(NestedFields({packed}, {google::protobuf::Any::kValueFieldNumber}),
                 std::back_inserter(assets));
  }
  std::set<std::string> names;
  for (const auto name : NestedFields(assets, {tf::AssetFileDef::kFilenameFieldNumber})) {
    names.insert(absl::StrCat("assets/", name));
  }
  return names;
}

bool HoldsBytes(const fs::path& file, const Rope& bytes) {
  const absl::StatusOr<SharedBytes> held = MapFile(file);
  if (!held.ok() || held->size() != bytes.size()) return false;
  std::vector<char> scratch(size_t{64} << 10);
  for (size_t offset = 0; offset < bytes.size(); offset += scratch.size()) {
    const absl::string_view piece = held->view().substr(offset, scratch.size());
    if (bytes.Read(offset, piece.size(), scratch.data()) != piece) return false;
  }
  return true;
}

// No archive or file system's clock puts two files just this far apart. The Python client agrees.
fs::file_time_type TimeOfCopies(const fs::path& folder) {
  return fs::last_write_time(folder / *GraphFileIn(folder)) - std::chrono::microseconds(1);
}

bool IsCopy(const fs::path& folder, const std::string& name) {
  std::error_code missing;
  return GraphFileIn(folder) && fs::last_write_time(folder / name, missing) == TimeOfCopies(folder);
}

// A SavedModel on disk, and the model that is to take its place.
class Replacement {
 public:
  Replacement(fs::path folder, const ModelRopes& model)
      : folder_(std::move(folder)), listed_assets_(ListedAssets(folder_)) {
    for (const ModelRopes::Part& part : model.parts) parts_[part.name] = &part.bytes;
  }

  // Whether the entry `name` of the folder may go. What a folder holds is asked about in turn.
  bool MayDelete(const std::string& name) const {
    const fs::path path = folder_ / name;
    if (!fs::is_directory(path)) {
      return IsSavedModelFile(name) || listed_assets_.contains(name) || BringsBack(name) ||
             (HasPart(name) && IsCopy(folder_, name));
    }
    // A link is not entered, so it must be one that the model was read through.
    if (fs::is_symlink(path)) return absl::c_linear_search(kFolders, name) || HasPartBelow(name);
    return absl::c_linear_search(kFolders, fs::path(name).begin()->string());
  }

  bool BringsBack(const std::string& name) const {
    const auto part = parts_.find(name);
    return part != parts_.end() && HoldsBytes(folder_ / name, *part->second);
  }

  bool HasPart(const std::string& name) const { return parts_.contains(name); }

 private:
  bool HasPartBelow(const std::string& name) const {
    const auto next = parts_.lower_bound(name + "/");
    return next != parts_.end() && absl::StartsWith(next->first, name + "/");
  }

  const fs::path folder_;
  const std::set<std::string> listed_assets_;
  std::map<std::string, const Rope*> parts_;
};

absl::Status CheckEntries(const fs::path& folder, const ModelRopes& model) {
  const bool is_saved_model = GraphFileIn(folder).has_value();
  const Replacement replacement(folder, model);
  // A folder that is no SavedModel may be huge, and its first entry settles the matter.
  const std::vector<fs::path> entries = is_saved_model
                                            ? SortedPaths(fs::recursive_directory_iterator(folder))
                                            : SortedPaths(fs::directory_iterator(folder));
  for (const fs::path& entry : entries) {
    const std::string name = entry.lexically_relative(folder);
    if (is_saved_model && replacement.MayDelete(name)) continue;
    return InvalidArgument("the folder holds ", Quoted(name), ", which ",
                           is_saved_model && replacement.HasPart(name)
                               ? "differs from the model's"
                               : "is no part of a SavedModel",
                           " and would be lost; move it away, or write to another folder");
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<std::string> GraphFileIn(const fs::path& folder) {
  for (const absl::string_view name : {kSavedModelPart, kSavedModelTextPart}) {
    std::error_code unreadable;
    if (fs::exists(folder / std::string(name), unreadable)) return std::string(name);
  }
  return std::nullopt;
}

bool IsSavedModelFile(absl::string_view name) {
  return absl::c_any_of(kFilePatterns, [text = std::string(name)](const char* pattern) {
    return fnmatch(pattern, text.c_str(), 0) == 0;
  });
}

absl::Status CheckReplaceable(const fs::path& folder, const ModelRopes& model) {
  return CatchingFileErrors([&] {
    const fs::path resolved = ResolvedPath(folder);
    if (!fs::exists(resolved)) return absl::OkStatus();
    if (fs::is_directory(resolved)) return CheckEntries(resolved, model);
    return InvalidArgument("it is a file, and a SavedModel is a folder");
  });
}

void MarkCopies(const fs::path& fresh, const fs::path& replaced, const ModelRopes& model) {
  for (const ModelRopes::Part& part : model.parts) {
    if (!IsCompanionFile(part.name)) continue;
    if (fs::exists(replaced / part.name) && !IsCopy(replaced, part.name)) continue;
    fs::last_write_time(fresh / part.name, TimeOfCopies(fresh));
  }
}

bool DropsCheckpoint(const fs::path& folder, const ModelRopes& model) {
  const fs::path resolved = ResolvedPath(folder);
  const std::string index = absl::StrCat(kVariablesPrefix, kIndexSuffix);
  std::error_code unreadable;
  return fs::exists(resolved / index, unreadable) &&
         !Replacement(resolved, model).BringsBack(index);
}

}  // namespace graphfold
