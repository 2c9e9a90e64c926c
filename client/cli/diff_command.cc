#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_files.h"
#include "passes/pipeline/diff.h"
#include "passes/pipeline/report/json.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

constexpr char kExamples[] = R"(  graphfold diff frozen.pb folded.pb
  graphfold diff saved_model/ retrained_model/ --json

Exit status: 0 the same, 1 different, 2 trouble.)";

class Differ : public Command {
 public:
  CommandHelp Help() const override {
    return {"diff", "Compare two models: nodes, attributes and weights", kExamples};
  }

  std::vector<Flag> Flags() override {
    return {
        {"BEFORE", "", &before_path_, kModelHelp, true},
        {"AFTER", "", &after_path_, "Another, in any of those formats", true},
        {"--json", "", &json_, "Print the differences as JSON"},
        {"-q,--quiet", "", &quiet_, "Print nothing; the exit status tells"},
    };
  }

  absl::Status Run() override {
    GF_ASSIGN_OR_RETURN(const ModelBytes before, ReadModelFiles(before_path_));
    GF_ASSIGN_OR_RETURN(const ModelBytes after, ReadModelFiles(after_path_));
    GF_ASSIGN_OR_RETURN(const cli::Comparison comparison,
                        Diff({before_path_, before}, {after_path_, after}));
    same_ = comparison.same();
    if (quiet_) return absl::OkStatus();
    GF_ASSIGN_OR_RETURN(
        const std::string text,
        json_ ? ToJson(comparison) : ComparisonText(comparison, TerminalPalette(stdout)));
    PrintTo(stdout, text);
    return absl::OkStatus();
  }

  int ExitStatus(const absl::Status& outcome) const override {
    if (!outcome.ok()) return 2;
    return same_ ? 0 : 1;
  }

 private:
  std::string before_path_;
  std::string after_path_;
  bool json_ = false;
  bool quiet_ = false;
  bool same_ = false;
};

}  // namespace

std::unique_ptr<Command> DiffCommand() { return std::make_unique<Differ>(); }

}  // namespace graphfold
