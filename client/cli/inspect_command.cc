#include <filesystem>
#include <string>
#include <vector>

#include "client/cli/backend.h"
#include "client/cli/commands.h"
#include "client/cli/name_lists.h"
#include "client/cli/terminal.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"
#include "passes/io/model_files.h"
#include "passes/io/model_location.h"
#include "passes/pipeline/report/json.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

constexpr char kExamples[] = R"(  graphfold inspect frozen.pb
  graphfold inspect frozen.pb --outputs logits
  graphfold inspect saved_model/ --json)";

// A SavedModel is named after its folder, however the path spells that.
std::string StemOf(std::filesystem::path path, v1::ModelFormat format) {
  if (format == v1::SAVED_MODEL) {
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
    return backend_.WithFlags({
        {"MODEL", "", options_.mutable_path(), kModelHelp, true},
        {"--outputs", "C,D:1", &output_lists_, "What callers fetch (default: a guess)"},
        {"--checkpoint", "PREFIX", options_.mutable_checkpoint_prefix(),
         "Where the variables' values are"},
        {"--json", "", &json_, "Print everything, as JSON"},
    });
  }

  absl::Status CheckUsage() override {
    for (const std::string& name : NamesIn(output_lists_)) {
      if (!IsUtf8(name)) return InvalidArgument(Quoted(name), " is not UTF-8");
      options_.add_outputs(name);
    }
    return absl::OkStatus();
  }

  absl::Status Run() override {
    const std::string& path = options_.path();
    if (options_.checkpoint_prefix().empty())
      options_.set_checkpoint_prefix(CheckpointBeside(path));
    GF_ASSIGN_OR_RETURN(const ModelBytes model, ReadModelFiles(path, options_.checkpoint_prefix()));
    options_.set_stem(StemOf(path, model.format));
    GF_ASSIGN_OR_RETURN(const v1::Inspection inspection, backend_.Inspect(model, options_));
    GF_ASSIGN_OR_RETURN(
        const std::string text,
        json_ ? ToJson(inspection) : InspectionText(inspection, TerminalPalette(stdout)));
    PrintTo(stdout, text);
    return absl::OkStatus();
  }

 private:
  Backend backend_;
  v1::InspectOptions options_;
  std::vector<std::string> output_lists_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> InspectCommand() { return std::make_unique<Inspector>(); }

}  // namespace graphfold
