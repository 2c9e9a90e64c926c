#include "client/cli/destinations.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_location.h"
#include "passes/io/part_names.h"
#include "passes/io/paths.h"
#include "passes/io/saved_model_folder.h"

namespace graphfold {
namespace {

namespace fs = std::filesystem;

// A terminal or /dev/null can take any number of files.
bool Collide(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return IsSameFile(a, b) && !fs::is_character_file(a, missing);
}

// The file of `model` that writing to `path` would replace, if any.
std::optional<fs::path> OverwrittenFile(const ModelLocation& model, const fs::path& path) {
  for (const ModelLocation::File& file : model.files) {
    // A file beside saved_model.pb may well be the output of the same command's last run.
    if (model.format == v1::SAVED_MODEL && IsCompanionFile(file.part_name)) continue;
    if (IsSameFile(file.path, path) || PathBelow(path, file.path)) return file.path;
  }
  // TensorFlow reads some that graphfold does not, such as fingerprint.pb.
  const std::optional<fs::path> name = PathBelow(model.root, path);
  if (name && IsSavedModelFile(name->string())) return model.root / *name;
  return std::nullopt;
}

absl::Status CheckKeepsModel(const ModelLocation& model, absl::string_view what,
                             const std::string& path) {
  if (IsSameFile(path, model.root)) {
    return InvalidArgument(what, " and the model are both ", Quoted(path));
  }
  const std::optional<fs::path> file = OverwrittenFile(model, path);
  if (!file) return absl::OkStatus();
  return InvalidArgument("writing ", what, " to ", Quoted(path), " would overwrite ",
                         Quoted(file->string()), ", which belongs to the model");
}

absl::Status CheckNoCollision(const std::string& result_path,
                              absl::Span<const ReportFile> reports) {
  for (size_t i = 0; i < reports.size(); ++i) {
    const auto& [flag, path] = reports[i];
    if (Collide(path, result_path)) {
      return InvalidArgument("the report and the result are both ", Quoted(path));
    }
    if (PathBelow(result_path, path)) {
      return InvalidArgument("the report ", Quoted(path), " lies in ", Quoted(result_path),
                             ", which the result replaces; put it beside that");
    }
    for (const ReportFile& earlier : reports.first(i)) {
      if (!Collide(earlier.path, path)) continue;
      return InvalidArgument(earlier.flag, " and ", flag, " are both ", Quoted(path));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckDestinations(const std::string& model_path, const std::string& checkpoint_prefix,
                               const std::string& result_path,
                               absl::Span<const ReportFile> reports) {
  GF_RETURN_IF_ERROR(CheckNoCollision(result_path, reports));
  // The checkpoint of a .meta file is the model's, whether or not it is read.
  for (const std::string& prefix : {checkpoint_prefix, CheckpointBeside(model_path)}) {
    const absl::StatusOr<ModelLocation> model = LocateModel(model_path, prefix);
    if (!model.ok()) continue;
    for (const ReportFile& report : reports) {
      GF_RETURN_IF_ERROR(CheckKeepsModel(*model, "the report", report.path));
    }
    if (IsSameFile(result_path, model->root)) continue;
    GF_RETURN_IF_ERROR(CheckKeepsModel(*model, "the result", result_path));
  }
  return absl::OkStatus();
}

absl::Status CheckKeepsInput(absl::string_view what, const std::string& input_path,
                             const std::string& result_path, absl::Span<const ReportFile> reports) {
  const auto is_input = [&](const std::string& path) {
    return !input_path.empty() && IsSameFile(path, input_path);
  };
  if (is_input(result_path))
    return InvalidArgument("the result and ", what, " are both ", Quoted(input_path));
  if (std::ranges::any_of(reports, is_input, &ReportFile::path))
    return InvalidArgument("the report and ", what, " are both ", Quoted(input_path));
  return absl::OkStatus();
}

std::FILE* StreamForText(const std::string& result_path, absl::Span<const ReportFile> reports) {
  const auto is_stdout = [](const std::string& path) {
    return DescriptorAt(path) == STDOUT_FILENO;
  };
  const bool is_taken =
      is_stdout(result_path) || std::ranges::any_of(reports, is_stdout, &ReportFile::path);
  return is_taken ? stderr : stdout;
}

}  // namespace graphfold
