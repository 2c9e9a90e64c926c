#include "client/cli/backend.h"
#include "client/cli/commands.h"
#include "passes/base/status_macros.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

constexpr char kExamples[] = R"(  graphfold passes
  graphfold passes --server 127.0.0.1:8710)";

class PassLister : public Command {
 public:
  CommandHelp Help() const override {
    return {"passes", "List the passes, their parameters, and the named pipelines", kExamples};
  }

  std::vector<Flag> Flags() override { return backend_.WithPipelineFlags({}); }

  absl::Status Run() override {
    GF_ASSIGN_OR_RETURN(const v1::ListPassesResponse list, backend_.ListPasses());
    PrintTo(stdout, PassListText(list, TerminalPalette(stdout)));
    return absl::OkStatus();
  }

 private:
  Backend backend_;
};

}  // namespace

std::unique_ptr<Command> PassesCommand() { return std::make_unique<PassLister>(); }

}  // namespace graphfold
