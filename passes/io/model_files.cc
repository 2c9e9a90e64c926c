#include "passes/io/model_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"
#include "passes/io/file_bytes.h"
#include "passes/io/part_names.h"

namespace graphfold {
namespace {

namespace fs = std::filesystem;

// All that TensorFlow and Keras put at the top of a SavedModel.
constexpr absl::string_view kSavedModelEntries[] = {
    kSavedModelPart, kSavedModelTextPart, "variables",         "assets",
    "assets.extra",  "fingerprint.pb",    "keras_metadata.pb", "debug"};

// Runs `work`, and turns an exception from std::filesystem into a status.
template <typename Work>
auto CatchingFileErrors(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const fs::filesystem_error& error) {
    return absl::ErrnoToStatus(error.code().value(), Quoted(error.path1().string()));
  }
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::string ExtensionOf(const fs::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

std::optional<v1::ModelFormat> FormatByExtension(const fs::path& path) {
  const std::string extension = ExtensionOf(path);
  if (extension == ".pb") return v1::GRAPH_DEF;
  if (extension == ".pbtxt") return v1::GRAPH_DEF_TEXT;
  if (extension == ".meta") return v1::META_GRAPH_DEF;
  return std::nullopt;
}

bool HasKerasName(const fs::path& path) {
  const std::string extension = ExtensionOf(path);
  return extension == ".keras" || extension == ".h5" || extension == ".hdf5";
}

bool HasSavedModelName(const fs::path& path) {
  const std::string name = path.filename().string();
  return name == kSavedModelPart || name == kSavedModelTextPart;
}

// Some people give a frozen GraphDef the name saved_model.pb. That starts with a
// node, and a SavedModel with its schema version.
bool StartsLikeSavedModel(absl::string_view bytes) {
  return absl::StartsWith(bytes, "\x08") ||
         absl::StartsWith(WithoutByteOrderMark(bytes), "saved_model_schema_version");
}

std::optional<std::string> GraphFileIn(const fs::path& folder) {
  for (const absl::string_view name : {kSavedModelPart, kSavedModelTextPart}) {
    if (fs::exists(folder / std::string(name))) return std::string(name);
  }
  return std::nullopt;
}

// The order in which a folder lists its files differs between machines.
template <typename Listing>
std::vector<fs::path> Sorted(Listing listing) {
  std::vector<fs::path> paths(fs::begin(listing), fs::end(listing));
  absl::c_sort(paths);
  return paths;
}

absl::Status AddPart(const fs::path& file, std::string name, ModelBytes& model) {
  if (!IsUtf8(name)) return InvalidArgument("the name ", Quoted(file.string()), " is not UTF-8");
  GF_ASSIGN_OR_RETURN(SharedBytes bytes, MapFile(file));
  model.parts.push_back({std::move(name), std::move(bytes)});
  return absl::OkStatus();
}

absl::Status AddCheckpointParts(const fs::path& prefix, absl::string_view part_prefix,
                                ModelBytes& model) {
  for (const fs::path& file : Sorted(fs::directory_iterator(FolderOf(prefix)))) {
    const std::string name = file.filename().string();
    absl::string_view suffix = name;
    if (absl::ConsumePrefix(&suffix, prefix.filename().string()) &&
        (suffix == kIndexSuffix || absl::StartsWith(suffix, kShardSuffix))) {
      GF_RETURN_IF_ERROR(AddPart(file, absl::StrCat(part_prefix, suffix), model));
    }
  }
  return absl::OkStatus();
}

// A shell completes a prefix to the name of one of its files, so those count too.
absl::StatusOr<fs::path> FindCheckpoint(const std::string& typed) {
  for (const fs::path& prefix : {fs::path(typed), fs::path(typed).replace_extension()}) {
    const bool only_differs_by_file_suffix =
        prefix == typed || ExtensionOf(typed) == kIndexSuffix || ExtensionOf(typed) == ".meta" ||
        absl::StartsWith(ExtensionOf(typed), kShardSuffix);
    if (only_differs_by_file_suffix && fs::exists(absl::StrCat(prefix.string(), kIndexSuffix))) {
      return prefix;
    }
  }
  if (fs::is_regular_file(typed)) {
    return InvalidArgument(Quoted(typed), " has no .index file beside it. If it is a checkpoint ",
                           "in the V1 format, restore it in TensorFlow and save it again");
  }
  return InvalidArgument("there is no checkpoint ", Quoted(typed), ": give the path of its .index ",
                         "file without that ending, such as train/model.ckpt-1000");
}

absl::StatusOr<ModelBytes> ReadSavedModel(const fs::path& folder) {
  const std::optional<std::string> graph_file = GraphFileIn(folder);
  if (!graph_file) {
    std::string hint;
    for (const fs::path& child : Sorted(fs::directory_iterator(folder))) {
      std::error_code unreadable;
      if (fs::exists(child / std::string(kSavedModelPart), unreadable)) {
        hint = absl::StrCat("; did you mean ", Quoted(child.string()), "?");
      }
    }
    return InvalidArgument("the folder ", Quoted(folder.string()),
                           " is not a SavedModel: it has no saved_model.pb", hint);
  }
  ModelBytes model{.format = v1::SAVED_MODEL};
  GF_RETURN_IF_ERROR(AddPart(folder / *graph_file, *graph_file, model));
  if (model.size() == 0)
    return InvalidArgument(Quoted((folder / *graph_file).string()), " is empty");
  const fs::path variables = folder / std::string(kVariablesPrefix);
  if (fs::is_directory(variables.parent_path())) {
    GF_RETURN_IF_ERROR(AddCheckpointParts(variables, kVariablesPrefix, model));
  }
  for (const absl::string_view name : kAssetFolders) {
    const fs::path assets = folder / std::string(name);
    if (!fs::is_directory(assets)) continue;
    for (const fs::path& file : Sorted(fs::recursive_directory_iterator(
             assets, fs::directory_options::follow_directory_symlink))) {
      if (fs::is_directory(file)) continue;
      GF_RETURN_IF_ERROR(AddPart(file, file.lexically_relative(folder), model));
    }
  }
  return model;
}

absl::StatusOr<ModelBytes> ReadFileOrFolder(const std::string& path) {
  if (fs::is_directory(path)) return ReadSavedModel(path);
  GF_ASSIGN_OR_RETURN(SharedBytes bytes, MapFile(path));
  if (bytes.empty()) return InvalidArgument(Quoted(path), " is empty");
  if (HasKerasName(path)) {
    return InvalidArgument(Quoted(path), " is a Keras file, which holds no TensorFlow graph. ",
                           "Export it with keras.models.load_model(FILE).export(FOLDER), ",
                           "and give that folder");
  }
  if (HasSavedModelName(path) && StartsLikeSavedModel(bytes.view())) {
    return ReadSavedModel(FolderOf(path));
  }
  return ModelBytes{.format = FormatByExtension(path).value_or(v1::GRAPH_DEF),
                    .parts = {{std::string(kGraphPart), std::move(bytes)}}};
}

absl::Status WriteOpening(const fs::path& path, int flags, const Rope& bytes) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "it cannot be opened");
  absl::Status status = StreamTo(descriptor, bytes);
  if (close(descriptor) != 0) status.Update(absl::ErrnoToStatus(errno, "the write failed"));
  return status;
}

// Moves the folder `fresh` to `target`, and what was there to beside `fresh`.
void SwapIn(const fs::path& fresh, const fs::path& target) {
  if (renameat2(AT_FDCWD, fresh.c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) == 0) return;
  // Network file systems cannot swap in one step.
  const fs::path old = fresh.parent_path() / "old";
  fs::rename(target, old);
  absl::Cleanup put_back = [&] { static_cast<void>(std::rename(old.c_str(), target.c_str())); };
  fs::rename(fresh, target);
  std::move(put_back).Cancel();
}

// Has `make` create a file or folder out of sight, and then moves that to `path`.
absl::Status Publish(const std::string& path,
                     absl::FunctionRef<absl::Status(const fs::path&)> make) {
  fs::path target = fs::weakly_canonical(fs::absolute(path));
  if (!target.has_filename()) target = target.parent_path();
  std::string stage = target.parent_path() / ".graphfold-XXXXXX";
  if (mkdtemp(stage.data()) == nullptr) {
    return absl::ErrnoToStatus(errno, Quoted(target.parent_path().string()));
  }
  const absl::Cleanup remove_stage = [&stage] {
    std::error_code ignored;
    fs::remove_all(stage, ignored);
  };
  const fs::path fresh = fs::path(stage) / "new";
  GF_RETURN_IF_ERROR(make(fresh));
  const fs::file_status old = fs::status(target);
  if (fs::exists(old)) fs::permissions(fresh, old.permissions());
  if (fs::is_directory(old)) {
    SwapIn(fresh, target);
  } else {
    fs::rename(fresh, target);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const Rope& bytes, const std::string& path) {
  if (fs::is_directory(path)) return InvalidArgument("it is a folder");
  if (absl::EndsWith(path, "/")) return InvalidArgument("only a SavedModel is written as a folder");
  if (fs::is_other(path)) return WriteOpening(path, 0, bytes);
  return Publish(
      path, [&](const fs::path& fresh) { return WriteOpening(fresh, O_CREAT | O_EXCL, bytes); });
}

bool StaysInsideFolder(absl::string_view name) {
  const std::vector<absl::string_view> steps = absl::StrSplit(name, '/');
  return absl::c_none_of(steps, [](absl::string_view step) {
    return step.empty() || step == "." || step == ".." || absl::StrContains(step, '\0');
  });
}

absl::Status CheckReplaceable(const fs::path& folder) {
  if (!fs::exists(folder)) return absl::OkStatus();
  if (!fs::is_directory(folder))
    return InvalidArgument("it is a file, and a SavedModel is a folder");
  const bool is_saved_model = GraphFileIn(folder).has_value();
  for (const fs::path& entry : Sorted(fs::directory_iterator(folder))) {
    const std::string name = entry.filename().string();
    if (!is_saved_model || !absl::c_linear_search(kSavedModelEntries, name)) {
      return InvalidArgument("the folder holds ", Quoted(name),
                             ", which is no part of a SavedModel and would be lost");
    }
  }
  return absl::OkStatus();
}

absl::Status WriteFolder(const ModelRopes& model, const std::string& path) {
  GF_RETURN_IF_ERROR(CheckReplaceable(path));
  return Publish(path, [&](const fs::path& fresh) {
    for (const ModelRopes::Part& part : model.parts) {
      if (!StaysInsideFolder(part.name)) {
        return InvalidArgument("the part ", Quoted(part.name), " is not a path inside the folder");
      }
      const fs::path file = fresh / part.name;
      fs::create_directories(file.parent_path());
      GF_RETURN_IF_ERROR(
          WithContext(WriteOpening(file, O_CREAT | O_EXCL, part.bytes), Quoted(part.name)));
    }
    return GraphFileIn(fresh) ? absl::OkStatus()
                              : InvalidArgument("the model has no saved_model.pb");
  });
}

absl::Status Writing(const std::string& path, absl::FunctionRef<absl::Status()> write) {
  return WithContext(
      path.empty() ? InvalidArgument("the name is empty") : CatchingFileErrors(write),
      "cannot write " + Quoted(path));
}

}  // namespace

absl::StatusOr<ModelBytes> ReadModelFiles(const std::string& path,
                                          const std::string& checkpoint_prefix) {
  return CatchingFileErrors([&]() -> absl::StatusOr<ModelBytes> {
    GF_ASSIGN_OR_RETURN(ModelBytes model, ReadFileOrFolder(path));
    if (!checkpoint_prefix.empty()) {
      GF_ASSIGN_OR_RETURN(const fs::path prefix, FindCheckpoint(checkpoint_prefix));
      GF_RETURN_IF_ERROR(AddCheckpointParts(prefix, kCheckpointPrefix, model));
    }
    return model;
  });
}

absl::StatusOr<v1::ModelFormat> OutputFormatFor(const std::string& path, v1::ModelFormat input) {
  if (HasKerasName(path)) {
    return InvalidArgument("cannot write ", Quoted(path),
                           ": graphfold writes .pb, .pbtxt, .meta and SavedModel folders");
  }
  if (input == v1::SAVED_MODEL && HasSavedModelName(path)) {
    return InvalidArgument("cannot write ", Quoted(path), ": name the folder to get a SavedModel, ",
                           "or another file to get a GraphDef");
  }
  std::error_code unreadable;
  if (fs::is_directory(path, unreadable)) return input;
  return FormatByExtension(path).value_or(input);
}

absl::Status WriteModelFiles(const ModelRopes& model, const std::string& path) {
  return Writing(path, [&] {
    if (model.format == v1::SAVED_MODEL) return WriteFolder(model, path);
    if (model.parts.size() != 1) {
      return InvalidArgument("a file holds one part, but the model has ", model.parts.size());
    }
    return WriteFile(model.parts.front().bytes, path);
  });
}

absl::Status WriteWholeFile(const Rope& bytes, const std::string& path) {
  return Writing(path, [&] { return WriteFile(bytes, path); });
}

}  // namespace graphfold
