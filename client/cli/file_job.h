#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/destinations.h"
#include "passes/pipeline/optimize.h"

namespace graphfold {

// Adds the samples in the file `path` to `model`, unless that is empty.
absl::Status AttachSamples(const std::string& path, ModelBytes& model);

// What `optimize` and `transform_graph` have in common: a model on disk, and the
// pipeline that it is to go through.
struct FileJob {
  std::string model_path;
  // Tell a text GraphDef from a binary one by its bytes, and not by its name.
  bool ignore_model_extension = false;
  std::string checkpoint_prefix;
  // Empty if there are no samples.
  std::string samples_path;
  std::string output_path;
  // Each is a comma-separated list.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // Prepare() adds the names of the lists above and, unless it has one, the output
  // format that `output_path` asks for.
  v1::OptimizeOptions options;

  // The files that the command writes besides the result.
  std::vector<ReportFile> reports;

  // Checks the flags, and that nothing to be written would overwrite what must stay.
  absl::Status CheckUsage() const;

  // Reads the model, and completes `options`.
  absl::StatusOr<ModelBytes> Prepare();

  // Refuses a result that may not replace what is at `output_path`. If it deletes a
  // checkpoint there, returns a sentence that says so, and else nothing.
  absl::StatusOr<std::string> CheckResult(const ModelRopes& result) const;

  // A signal that ends the process meanwhile leaves nothing half written.
  absl::Status Write(const ModelRopes& result) const;

  // Where to print for people.
  std::FILE* text_stream() const { return StreamForText(output_path, reports); }
};

}  // namespace graphfold
