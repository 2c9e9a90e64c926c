#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "client/cli/backend.h"
#include "client/cli/commands.h"
#include "client/cli/file_job.h"
#include "client/cli/model_flags.h"
#include "client/cli/name_lists.h"
#include "client/cli/terminal.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_files.h"
#include "passes/pipeline/report/json.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

constexpr char kExamples[] = R"(  graphfold verify frozen.pb folded.pb
  graphfold verify saved_model/ int8_model/ --data samples.npz --min-sqnr 20

This checks the graph, in graphfold's own runtime. 'python -m graphfold verify' checks in TensorFlow.
Exit status: 0 they agree, 1 they differ, 2 trouble.)";

class Verifier : public Command {
 public:
  CommandHelp Help() const override {
    return {"verify", "Run two models on samples, and compare their outputs", kExamples};
  }

  std::vector<Flag> Flags() override {
    return backend_.WithFlags({
        {"BEFORE", "", options_.mutable_before_path(), kModelHelp, true},
        {"AFTER", "", options_.mutable_after_path(), "Another, in any of those formats", true},
        {"--data", "FILE.npz", &samples_path_, "Samples of the inputs (default: seeded ones)"},
        {"--min-sqnr", "DB", &min_sqnr_, "Accept noise this far below the signal, as from int8"},
        {"--inputs", "A,B", &inputs_, "The nodes that callers feed"},
        {"--outputs", "C,D:1", &outputs_,
         "What to compare (default: the signatures', or AFTER's sinks)"},
        {"--set", "NAME=VALUE", &model_.constants, "The value of a placeholder of BEFORE"},
        {"--shape", "NAME=1,224,224,3", &model_.shapes, "The shape of an input"},
        {"--signature", "KEY", &model_.signatures, "Compare only this signature; may repeat"},
        {"--checkpoint", "PREFIX", &checkpoint_prefix_, "Where the variables of BEFORE are"},
        {"--json", "", &json_, "Print the errors as JSON"},
        {"-q,--quiet", "", &quiet_, "Print nothing; the exit status tells"},
    });
  }

  absl::Status CheckUsage() override {
    v1::OptimizeOptions& made_with = *options_.mutable_made_with();
    GF_RETURN_IF_ERROR(model_.AddTo(made_with));
    for (const std::string& name : NamesIn(inputs_)) made_with.add_inputs(name);
    for (const std::string& name : NamesIn(outputs_)) made_with.add_outputs(name);
    GF_RETURN_IF_ERROR(CheckTextIsUtf8(made_with));
    if (min_sqnr_.empty()) return absl::OkStatus();
    double decibels = 0;
    if (!absl::SimpleAtod(min_sqnr_, &decibels) || !std::isfinite(decibels))
      return InvalidArgument("--min-sqnr takes a number of decibels, not ", Quoted(min_sqnr_));
    options_.set_min_sqnr(decibels);
    return absl::OkStatus();
  }

  absl::Status Run() override {
    GF_ASSIGN_OR_RETURN(ModelBytes before,
                        ReadModelFiles(options_.before_path(), checkpoint_prefix_));
    GF_ASSIGN_OR_RETURN(const ModelBytes after, ReadModelFiles(options_.after_path()));
    GF_RETURN_IF_ERROR(AttachSamples(samples_path_, before));
    GF_ASSIGN_OR_RETURN(const v1::Verification found,
                        backend_.Verify(before, after, options_, !quiet_));
    agrees_ = found.agrees();
    if (quiet_) return absl::OkStatus();
    GF_ASSIGN_OR_RETURN(const std::string text,
                        json_ ? ToJson(found) : VerificationText(found, TerminalPalette(stdout)));
    PrintTo(stdout, text);
    return absl::OkStatus();
  }

  int ExitStatus(const absl::Status& outcome) const override {
    if (!outcome.ok()) return 2;
    return agrees_ ? 0 : 1;
  }

 private:
  Backend backend_;
  v1::VerifyOptions options_;
  ModelFlags model_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::string samples_path_;
  std::string checkpoint_prefix_;
  std::string min_sqnr_;
  bool json_ = false;
  bool quiet_ = false;
  bool agrees_ = false;
};

}  // namespace

std::unique_ptr<Command> VerifyCommand() { return std::make_unique<Verifier>(); }

}  // namespace graphfold
