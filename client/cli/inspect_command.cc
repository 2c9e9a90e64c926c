#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/inspection.h"
#include "client/cli/json.h"
#include "client/cli/name_lists.h"
#include "passes/base/status_macros.h"

namespace graphfold {
namespace {

constexpr char kExamples[] = R"(  graphfold inspect frozen.pb
  graphfold inspect frozen.pb --outputs logits
  graphfold inspect saved_model/ --json)";

class Inspector : public Command {
 public:
  CommandHelp Help() const override {
    return {"inspect", "Show what is in a model, and the command that optimizes it", kExamples};
  }

  std::vector<Flag> Flags() override {
    return {
        {"MODEL", "", &request_.path, kModelHelp, true},
        {"--outputs", "C,D:1", &output_lists_, "What callers fetch (default: a guess)"},
        {"--checkpoint", "PREFIX", &request_.checkpoint_prefix, "Where the variables' values are"},
        {"--json", "", &json_, "Print everything, as JSON"},
    };
  }

  absl::Status Run() override {
    request_.outputs = NamesIn(output_lists_);
    GF_ASSIGN_OR_RETURN(const cli::Inspection inspection, Inspect(request_));
    GF_ASSIGN_OR_RETURN(
        const std::string text,
        json_ ? ToJson(inspection) : InspectionText(inspection, Palette::For(stdout)));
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
