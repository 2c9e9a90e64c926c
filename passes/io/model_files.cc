#include "passes/io/model_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"
#include "passes/base/threads.h"
#include "passes/io/file_bytes.h"
#include "passes/io/foreign_formats.h"
#include "passes/io/model_location.h"
#include "passes/io/part_names.h"
#include "passes/io/paths.h"
#include "passes/io/saved_model_folder.h"

namespace graphfold {
namespace {

namespace fs = std::filesystem;

// A file must be open for reading too, to be mapped.
constexpr int kNewFile = O_RDWR | O_CREAT | O_EXCL;

absl::Status WriteOpening(const fs::path& path, int flags, const Rope& bytes,
                          const Cancellation& cancellation, size_t writers = kWriters) {
  const int descriptor = open(path.c_str(), O_CLOEXEC | flags, 0666);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "it cannot be opened");
  absl::Status status = StreamTo(descriptor, bytes, cancellation, writers);
  if (close(descriptor) != 0) status.Update(absl::ErrnoToStatus(errno, "the write failed"));
  return status;
}

absl::Status WriteStream(const std::string& path, const Rope& bytes,
                         const Cancellation& cancellation) {
  // Opened anew, a file would be written from its start, and a socket does not open at all.
  // A pipe or terminal is opened anew, since the inherited descriptor may not block.
  const std::optional<int> descriptor = DescriptorAt(path);
  if (descriptor && (fs::is_regular_file(path) || fs::is_socket(path))) {
    return StreamTo(*descriptor, bytes, cancellation);
  }
  return WriteOpening(path, O_WRONLY, bytes, cancellation);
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
absl::Status Publish(const std::string& path, const Cancellation& cancellation,
                     absl::FunctionRef<absl::Status(const fs::path&)> make) {
  const fs::path target = ResolvedPath(path);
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
  GF_RETURN_IF_ERROR(cancellation.Check());
  const fs::file_status old = fs::status(target);
  if (fs::exists(old)) fs::permissions(fresh, old.permissions());
  if (fs::is_directory(old)) {
    SwapIn(fresh, target);
  } else {
    fs::rename(fresh, target);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const Rope& bytes, const std::string& path,
                       const Cancellation& cancellation) {
  if (IsStream(path)) return WriteStream(path, bytes, cancellation);
  if (fs::is_directory(ResolvedPath(path))) return InvalidArgument("it is a folder");
  if (absl::EndsWith(path, "/")) return InvalidArgument("only a SavedModel is written as a folder");
  if (fs::is_other(ResolvedPath(path))) return InvalidArgument("it is not a regular file");
  return Publish(path, cancellation, [&](const fs::path& fresh) {
    return WriteOpening(fresh, kNewFile, bytes, cancellation);
  });
}

bool StaysInsideFolder(absl::string_view name) {
  const std::vector<absl::string_view> steps = absl::StrSplit(name, '/');
  return absl::c_none_of(steps, [](absl::string_view step) {
    return step.empty() || step == "." || step == ".." || absl::StrContains(step, '\0');
  });
}

// The shards of a large checkpoint go side by side, so that no thread waits for another's write.
absl::Status WriteParts(const ModelRopes& model, const fs::path& folder,
                        const Cancellation& cancellation) {
  const auto write = [&](const ModelRopes::Part& part, size_t writers) {
    return WithContext(
        WriteOpening(folder / part.name, kNewFile, part.bytes, cancellation, writers),
        Quoted(part.name));
  };
  std::vector<const ModelRopes::Part*> shards;
  std::vector<const ModelRopes::Part*> others;
  for (const ModelRopes::Part& part : model.parts) {
    const bool is_shard = absl::StartsWith(part.name, absl::StrCat(kVariablesPrefix, kShardSuffix));
    (is_shard ? shards : others).push_back(&part);
  }
  std::vector<absl::Status> statuses(shards.size());
  RunOnNewThreads(shards.size(), [&](size_t i) {
    statuses[i] = write(*shards[i], shards.size() > 1 ? 1 : kWriters);
  });
  GF_RETURN_IF_ERROR(FirstFailure(statuses));
  for (const ModelRopes::Part* part : others) GF_RETURN_IF_ERROR(write(*part, kWriters));
  return absl::OkStatus();
}

absl::Status WriteFolder(const ModelRopes& model, const std::string& path,
                         const Cancellation& cancellation) {
  GF_RETURN_IF_ERROR(CheckReplaceable(path, model));
  return Publish(path, cancellation, [&](const fs::path& fresh) {
    for (const ModelRopes::Part& part : model.parts) {
      if (!StaysInsideFolder(part.name)) {
        return InvalidArgument("the part ", Quoted(part.name), " is not a path inside the folder");
      }
      fs::create_directories((fresh / part.name).parent_path());
    }
    GF_RETURN_IF_ERROR(WriteParts(model, fresh, cancellation));
    if (!GraphFileIn(fresh)) return InvalidArgument("the model has no saved_model.pb");
    MarkCopies(fresh, ResolvedPath(path), model);
    return absl::OkStatus();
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
  GF_ASSIGN_OR_RETURN(const ModelLocation location, LocateModel(path, checkpoint_prefix));
  ModelBytes model{.format = location.format};
  for (const auto& [name, file] : location.files) {
    if (!IsUtf8(name)) return InvalidArgument("the name ", Quoted(file.string()), " is not UTF-8");
    GF_ASSIGN_OR_RETURN(SharedBytes bytes, MapFile(file));
    const bool is_graph = model.parts.empty();
    if (is_graph && bytes.empty()) return InvalidArgument(Quoted(file.string()), " is empty");
    model.parts.push_back({name, std::move(bytes)});
  }
  return model;
}

absl::StatusOr<v1::ModelFormat> OutputFormatFor(const std::string& path, v1::ModelFormat input) {
  GF_RETURN_IF_ERROR(CheckOutputName(path));
  if (input == v1::SAVED_MODEL && HasSavedModelName(path)) {
    return InvalidArgument("cannot write ", Quoted(path), ": name the folder to get a SavedModel, ",
                           "or another file to get a GraphDef");
  }
  std::error_code unreadable;
  if (fs::is_directory(path, unreadable)) return input;
  return FormatByExtension(path).value_or(input);
}

absl::Status WriteModelFiles(const ModelRopes& model, const std::string& path) {
  return WriteModelFiles(model, path, Cancellation());
}

absl::Status WriteModelFiles(const ModelRopes& model, const std::string& path,
                             const Cancellation& cancellation) {
  return Writing(path, [&] {
    if (model.format == v1::SAVED_MODEL) return WriteFolder(model, path, cancellation);
    if (model.parts.size() != 1) {
      return InvalidArgument("a file holds one part, but the model has ", model.parts.size());
    }
    return WriteFile(model.parts.front().bytes, path, cancellation);
  });
}

absl::Status WriteWholeFile(const Rope& bytes, const std::string& path) {
  return WriteWholeFile(bytes, path, Cancellation());
}

absl::Status WriteWholeFile(const Rope& bytes, const std::string& path,
                            const Cancellation& cancellation) {
  return Writing(path, [&] { return WriteFile(bytes, path, cancellation); });
}

}  // namespace graphfold
