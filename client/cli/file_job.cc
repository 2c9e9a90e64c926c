#include "client/cli/file_job.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/cli/deferred_signals.h"
#include "client/cli/model_flags.h"
#include "client/cli/name_lists.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/file_bytes.h"
#include "passes/io/foreign_formats.h"
#include "passes/io/model_files.h"
#include "passes/io/part_names.h"
#include "passes/io/saved_model_folder.h"

namespace graphfold {
namespace {

// In a binary GraphDef, the tag after the first node's name is a control character.
bool LooksLikeText(absl::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, 4096), [](char byte) {
    return absl::ascii_iscntrl(byte) && !absl::ascii_isspace(byte);
  });
}

}  // namespace

absl::Status AttachSamples(const std::string& path, ModelBytes& model) {
  if (path.empty()) return absl::OkStatus();
  GF_ASSIGN_OR_RETURN(SharedBytes samples, MapFile(path));
  model.parts.push_back({std::string(kSamplesPart), std::move(samples)});
  return absl::OkStatus();
}

absl::Status FileJob::CheckUsage() const {
  if (output_path.empty()) return InvalidArgument("the output path is empty");
  if (options.passes().empty()) return InvalidArgument("the pipeline is empty");
  v1::OptimizeOptions typed = options;
  typed.mutable_inputs()->Add(inputs.begin(), inputs.end());
  typed.mutable_outputs()->Add(outputs.begin(), outputs.end());
  GF_RETURN_IF_ERROR(CheckTextIsUtf8(typed));
  GF_RETURN_IF_ERROR(CheckKeepsInput("the samples", samples_path, output_path, reports));
  return CheckDestinations(model_path, checkpoint_prefix, output_path, reports);
}

absl::StatusOr<ModelBytes> FileJob::Prepare() {
  GF_RETURN_IF_ERROR(CheckOutputName(output_path));
  GF_ASSIGN_OR_RETURN(ModelBytes model, ReadModelFiles(model_path, checkpoint_prefix));
  if (ignore_model_extension && model.format != v1::SAVED_MODEL) {
    if (model.format == v1::GRAPH_DEF_TEXT) model.format = v1::GRAPH_DEF;
    if (LooksLikeText(model.parts.front().bytes.view())) model.format = v1::GRAPH_DEF_TEXT;
  }
  GF_RETURN_IF_ERROR(AttachSamples(samples_path, model));
  for (const std::string& name : NamesIn(inputs)) options.add_inputs(name);
  for (const std::string& name : NamesIn(outputs)) options.add_outputs(name);
  if (options.output_format() == v1::MODEL_FORMAT_UNSPECIFIED) {
    GF_ASSIGN_OR_RETURN(const v1::ModelFormat format, OutputFormatFor(output_path, model.format));
    options.set_output_format(format);
  }
  return model;
}

absl::StatusOr<std::string> FileJob::CheckResult(const ModelRopes& result) const {
  if (result.format != v1::SAVED_MODEL) return "";
  GF_RETURN_IF_ERROR(
      WithContext(CheckReplaceable(output_path, result), "cannot write " + Quoted(output_path)));
  if (!DropsCheckpoint(output_path, result)) return "";
  return absl::StrCat("Replacing ", Quoted(output_path),
                      " deleted the checkpoint in its variables/ ",
                      "folder. Training cannot go on from the result.");
}

absl::Status FileJob::Write(const ModelRopes& result) const {
  const DeferredSignals signals(output_path);
  return WriteModelFiles(result, output_path, DeferredSignals::cancellation());
}

}  // namespace graphfold
