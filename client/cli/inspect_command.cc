#include <filesystem>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/name_lists.h"
#include "client/cli/terminal.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_files.h"
#include "passes/io/model_location.h"
#include "passes/pipeline/inspect.h"
#include "passes/pipeline/report/json.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

constexpr char kExamples[] = R"(  graphfold inspect frozen.pb
  graphfold inspect frozen.pb --outputs logits
  graphfold inspect saved_model/ --json)";

// A SavedModel is named after its folder, however the path spells that.
std::string StemOf(const NamedModel& model) {
  std::filesystem::path path = model.path;
  if (model.bytes.format == v1::SAVED_MODEL) {
    std::error_code error;
    path = std::filesystem::canonical(path, error);
    if (!std::filesystem::is_directory(path, error)) path = path.parent_path();
  }
  return path.stem();
}

class Inspector : public Command {
 public:
  CommandHelp Help() const override {
    return {"inspect", "Show what is in a model, and the command that optimizes it", kExamples};
  }

  std::vector<Flag> Flags() override {
    return {
        {"MODEL", "", &request_.model.path, kModelHelp, true},
        {"--outputs", "C,D:1", &output_lists_, "What callers fetch (default: a guess)"},
        {"--checkpoint", "PREFIX", &request_.checkpoint_prefix, "Where the variables' values are"},
        {"--json", "", &json_, "Print everything, as JSON"},
    };
  }

  absl::Status Run() override {
    NamedModel& model = request_.model;
    std::string& prefix = request_.checkpoint_prefix;
    if (prefix.empty()) prefix = CheckpointBeside(model.path);
    GF_ASSIGN_OR_RETURN(model.bytes, ReadModelFiles(model.path, prefix));
    request_.stem = StemOf(model);
    request_.outputs = NamesIn(output_lists_);
    GF_ASSIGN_OR_RETURN(const cli::Inspection inspection, Inspect(request_));
    GF_ASSIGN_OR_RETURN(
        const std::string text,
        json_ ? ToJson(inspection) : InspectionText(inspection, TerminalPalette(stdout)));
    PrintTo(stdout, text);
    return absl::OkStatus();
  }

 private:
  InspectionRequest request_;
  std::vector<std::string> output_lists_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> InspectCommand() { return std::make_unique<Inspector>(); }

}  // namespace graphfold
