#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/cli/backend.h"
#include "client/cli/commands.h"
#include "client/cli/deferred_signals.h"
#include "client/cli/file_job.h"
#include "client/cli/model_flags.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_files.h"
#include "passes/pipeline/report/json.h"
#include "passes/pipeline/report/report_page.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

constexpr char kExamples[] =
    R"(  graphfold optimize frozen.pb -o folded.pb --inputs image --outputs logits
  graphfold optimize frozen.pb -o folded.pb --set is_training=false --set keep_prob=1
  graphfold optimize frozen.pb -o folded.pb --html report.html
  graphfold optimize frozen.pb -o folded.pbtxt --passes "fold_constants fold_affine" --diff
  graphfold optimize saved_model/ -o folded_model --server 127.0.0.1:8710 --report report.json)";

absl::Status WriteReport(std::string text, const std::string& path) {
  const DeferredSignals signals(path);
  return WriteWholeFile(Rope(SharedBytes(std::move(text))), path, DeferredSignals::cancellation());
}

absl::StatusOr<v1::WeightStorage> ParseWeightStorage(absl::string_view text) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (word.empty()) return v1::WEIGHT_STORAGE_UNSPECIFIED;
  if (word == "constants") return v1::WEIGHTS_AS_CONSTANTS;
  if (word == "variables") return v1::WEIGHTS_AS_VARIABLES;
  return InvalidArgument("--weights takes constants or variables, not ", Quoted(text));
}

class Optimizer : public Command {
 public:
  Optimizer() { job_.options.set_passes("inference"); }

  CommandHelp Help() const override {
    return {"optimize", "Run a pipeline of passes on a model", kExamples};
  }

  std::vector<Flag> Flags() override {
    v1::OptimizeOptions& options = job_.options;
    return backend_.WithPipelineFlags({
        {"MODEL", "", &job_.model_path, kModelHelp, true},
        {"-o,--output", "OUT", &job_.output_path,
         "Where the result goes, whole or not at all; its name picks its format", true},
        {"--inputs", "A,B", &job_.inputs, "The nodes that callers feed"},
        {"--outputs", "C,D:1", &job_.outputs, "What callers fetch (default: the graph's sinks)"},
        {"--passes", "PIPELINE", options.mutable_passes(),
         "What to run (default: inference); see 'graphfold passes'"},
        {"--set", "NAME=VALUE", &model_.constants, "Make a placeholder a constant"},
        {"--shape", "NAME=1,224,224,3", &model_.shapes,
         "Fix an input's shape; ? leaves a size open"},
        {"--signature", "KEY", &model_.signatures,
         "Keep this signature of a SavedModel; may repeat"},
        {"--weights", "constants|variables", &weights_,
         "How a SavedModel result holds its weights"},
        {"--checkpoint", "PREFIX", &job_.checkpoint_prefix, "Where the variables' values are"},
        {"--data", "FILE.npz", &job_.samples_path, "Samples of the inputs, from numpy.savez"},
        {"--verify", "", &verify_, "Run the model and the result; write nothing if they differ"},
        {"--report", "FILE", &report_path_, "Write the full report as JSON"},
        {"--html", "FILE", &page_path_, "Write the report as one page, with drawings"},
        {"--diff", "", &print_diff_, "Print what each rewrite did"},
        {"-q,--quiet", "", &quiet_, "Print no report and no progress"},
    });
  }

  absl::Status CheckUsage() override {
    GF_RETURN_IF_ERROR(model_.AddTo(job_.options));
    job_.options.set_verify(verify_);
    GF_ASSIGN_OR_RETURN(const v1::WeightStorage weights, ParseWeightStorage(weights_));
    job_.options.set_weights(weights);
    if (!report_path_.empty()) job_.reports.push_back({"--report", report_path_});
    if (!page_path_.empty()) job_.reports.push_back({"--html", page_path_});
    GF_RETURN_IF_ERROR(CheckKeepsInput("the pipelines", backend_.pipelines_file(), job_.output_path,
                                       job_.reports));
    return job_.CheckUsage();
  }

  absl::Status Run() override {
    job_.options.set_omit_diffs(!print_diff_ && job_.reports.empty());
    GF_ASSIGN_OR_RETURN(const Optimized result, OptimizeAndWrite());
    std::FILE* stream = job_.text_stream();
    const TerminalPalette palette(stream);
    if (print_diff_) PrintTo(stream, RewritesText(result.report, palette));
    if (!quiet_) PrintTo(stream, ReportText(result.report, palette));
    if (quiet_ && !warning_.empty()) PrintWarning(warning_);
    return absl::OkStatus();
  }

 private:
  absl::Status WriteReports(const v1::Report& report, const ModelBytes& model) const {
    if (!report_path_.empty()) {
      GF_ASSIGN_OR_RETURN(std::string json, ToJson(report));
      GF_RETURN_IF_ERROR(WriteReport(std::move(json), report_path_));
    }
    if (page_path_.empty()) return absl::OkStatus();
    GF_ASSIGN_OR_RETURN(std::string page, ReportPage(report, model, job_.options, job_.model_path));
    return WriteReport(std::move(page), page_path_);
  }

  // The model goes last, so that no failure leaves one behind.
  absl::StatusOr<Optimized> OptimizeAndWrite() {
    GF_ASSIGN_OR_RETURN(const ModelBytes model, job_.Prepare());
    ProgressLine progress(!quiet_);
    GF_ASSIGN_OR_RETURN(Optimized result, backend_.Optimize(model, job_.options, progress));
    progress.Show("Writing");
    GF_ASSIGN_OR_RETURN(warning_, job_.CheckResult(result.model));
    if (!warning_.empty()) result.report.add_notes(warning_);
    GF_RETURN_IF_ERROR(WriteReports(result.report, model));
    GF_RETURN_IF_ERROR(job_.Write(result.model));
    return result;
  }

  FileJob job_;
  Backend backend_;
  ModelFlags model_;
  std::string weights_;
  std::string report_path_;
  std::string page_path_;
  // A note of the report that even --quiet does not hide.
  std::string warning_;
  bool verify_ = false;
  bool print_diff_ = false;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> OptimizeCommand() { return std::make_unique<Optimizer>(); }

}  // namespace graphfold
