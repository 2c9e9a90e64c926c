#include <string>
#include <vector>

#include "client/cli/backend.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_files.h"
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
    return backend_.WithFlags({
        {"BEFORE", "", options_.mutable_before_path(), kModelHelp, true},
        {"AFTER", "", options_.mutable_after_path(), "Another, in any of those formats", true},
        {"--json", "", &json_, "Print the differences as JSON"},
        {"-q,--quiet", "", &quiet_, "Print nothing; the exit status tells"},
    });
  }

  absl::Status Run() override {
    GF_ASSIGN_OR_RETURN(const ModelBytes before, ReadModelFiles(options_.before_path()));
    GF_ASSIGN_OR_RETURN(const ModelBytes after, ReadModelFiles(options_.after_path()));
    GF_ASSIGN_OR_RETURN(const v1::Comparison comparison,
                        backend_.Diff(before, after, options_, !quiet_));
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
  Backend backend_;
  v1::DiffOptions options_;
  bool json_ = false;
  bool quiet_ = false;
  bool same_ = false;
};

}  // namespace

std::unique_ptr<Command> DiffCommand() { return std::make_unique<Differ>(); }

}  // namespace graphfold
