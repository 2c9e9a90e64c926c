#include <google/protobuf/util/json_util.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/cli/commands.h"
#include "client/cli/file_job.h"
#include "client/cli/report_text.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_files.h"

namespace graphfold {
namespace {

constexpr char kExamples[] =
    R"(  graphfold optimize frozen.pb -o folded.pb --inputs image --outputs logits
  graphfold optimize frozen.pb -o folded.pb --set is_training=false --set keep_prob=1
  graphfold optimize frozen.pb -o folded.pbtxt --passes "fold_constants fold_affine" --diff
  graphfold optimize saved_model/ -o folded_model --server 127.0.0.1:8710 --report report.json)";

absl::StatusOr<std::string> ReportJson(const v1::Report& report) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(report, &json, options);
  if (!status.ok()) return absl::InternalError(status.ToString());
  return json;
}

bool IsSamePath(const std::string& a, const std::string& b) {
  std::error_code error;
  const auto resolved = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  return resolved(a) == resolved(b) && !error;
}

class Optimizer : public Command {
 public:
  CommandHelp Help() const override {
    return {"optimize", "Run a pipeline of passes on a model", kExamples};
  }

  std::vector<Flag> Flags() override {
    v1::OptimizeOptions& options = job_.options;
    return backend_.WithFlags({
        {"MODEL", "", &job_.model_path,
         "A GraphDef (.pb, .pbtxt), a MetaGraphDef (.meta) or a SavedModel folder", true},
        {"-o,--output", "OUT", &job_.output_path,
         "Where the result goes, whole or not at all; its name picks its format", true},
        {"--inputs", "A,B", &job_.inputs, "The nodes that callers feed"},
        {"--outputs", "C,D:1", &job_.outputs, "What callers fetch (default: the graph's sinks)"},
        {"--passes", "PIPELINE", options.mutable_passes(),
         "What to run (default: inference); see 'graphfold passes'"},
        {"--set", "NAME=VALUE", &assignments_, "Make a placeholder a constant"},
        {"--signature", "KEY", options.mutable_signature(), "Keep one signature of a SavedModel"},
        {"--checkpoint", "PREFIX", &job_.checkpoint_prefix, "Where the variables' values are"},
        {"--report", "FILE", &report_path_, "Write the full report as JSON"},
        {"--diff", "", &print_diff_, "Print what each rewrite did"},
        {"-q,--quiet", "", &quiet_, "Print no report and no progress"},
    });
  }

  absl::Status CheckUsage() override {
    for (const std::string& assignment : assignments_) GF_RETURN_IF_ERROR(AddConstant(assignment));
    if (!report_path_.empty() &&
        (IsSamePath(report_path_, job_.model_path) || IsSamePath(report_path_, job_.output_path))) {
      return InvalidArgument("the report and the model are both ", Quoted(report_path_));
    }
    return job_.CheckUsage();
  }

  absl::Status Run() override {
    job_.options.set_omit_diffs(!print_diff_ && report_path_.empty());
    GF_ASSIGN_OR_RETURN(const Optimized result, OptimizeAndWrite());
    const Palette palette = Palette::For(stdout);
    if (print_diff_) PrintTo(stdout, RewritesText(result.report, palette));
    if (!quiet_) PrintTo(stdout, ReportText(result.report, palette));
    return absl::OkStatus();
  }

 private:
  absl::Status AddConstant(absl::string_view assignment) {
    const size_t equals = assignment.find('=');
    const std::string name(absl::StripAsciiWhitespace(assignment.substr(0, equals)));
    if (equals == absl::string_view::npos || name.empty()) {
      return InvalidArgument("--set takes NAME=VALUE, not ", Quoted(assignment));
    }
    const std::string value(absl::StripAsciiWhitespace(assignment.substr(equals + 1)));
    if (!job_.options.mutable_constants()->insert({name, value}).second) {
      return InvalidArgument("--set names ", Quoted(name), " twice");
    }
    return absl::OkStatus();
  }

  // The model goes last, so that no failure leaves one behind.
  absl::StatusOr<Optimized> OptimizeAndWrite() const {
    ProgressLine progress(!quiet_);
    GF_ASSIGN_OR_RETURN(Optimized result, job_.Run(backend_, progress));
    progress.Show("Writing");
    if (!report_path_.empty()) {
      GF_ASSIGN_OR_RETURN(std::string json, ReportJson(result.report));
      GF_RETURN_IF_ERROR(WriteWholeFile(Rope(SharedBytes(std::move(json))), report_path_));
    }
    GF_RETURN_IF_ERROR(WriteModelFiles(result.model, job_.output_path));
    return result;
  }

  FileJob job_;
  Backend backend_;
  std::vector<std::string> assignments_;
  std::string report_path_;
  bool print_diff_ = false;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> OptimizeCommand() { return std::make_unique<Optimizer>(); }

}  // namespace graphfold
