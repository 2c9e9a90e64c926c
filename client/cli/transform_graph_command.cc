#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "client/cli/backend.h"
#include "client/cli/commands.h"
#include "client/cli/file_job.h"
#include "passes/base/status_macros.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

constexpr char kExamples[] =
    R"(  graphfold transform_graph --in_graph=frozen.pb --out_graph=folded.pb \
    --inputs=image --outputs=logits --transforms='
      strip_unused_nodes(type=float, shape="1,224,224,3")
      remove_nodes(op=Identity, op=CheckNumerics)
      fold_constants(ignore_errors=true) fold_batch_norms fold_old_batch_norms')";

// A shell leaves the ~ of --flag=~/file alone.
void ExpandHome(std::string& path) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && absl::StartsWith(path, "~/")) path.replace(0, 1, home);
}

class GraphTransformer : public Command {
 public:
  CommandHelp Help() const override {
    return {"transform_graph", "Optimize with the flags of TensorFlow's Graph Transform Tool",
            kExamples};
  }

  std::vector<Flag> Flags() override {
    return backend_.WithPipelineFlags({
        {"--in_graph", "FILE", &job_.model_path, "A binary or text GraphDef, of any name", true},
        {"--out_graph", "FILE", &job_.output_path, "Where the result goes", true},
        {"--transforms", "PIPELINE", job_.options.mutable_passes(),
         "What to run; see 'graphfold passes'", true},
        {"--inputs", "A,B", &job_.inputs, "The nodes that callers feed"},
        {"--outputs", "C,D", &job_.outputs, "What callers fetch (default: the graph's sinks)"},
        {"--output_as_text", "", &output_as_text_, "Write a text GraphDef, not a binary one"},
        {"-q,--quiet", "", &quiet_, "Print no report and no progress"},
    });
  }

  absl::Status CheckUsage() override {
    ExpandHome(job_.model_path);
    ExpandHome(job_.output_path);
    return job_.CheckUsage();
  }

  absl::Status Run() override {
    job_.ignore_model_extension = true;
    job_.options.set_output_format(output_as_text_ ? v1::GRAPH_DEF_TEXT : v1::GRAPH_DEF);
    job_.options.set_omit_diffs(true);
    GF_ASSIGN_OR_RETURN(const Optimized result, TransformAndWrite());
    std::FILE* stream = job_.text_stream();
    if (!quiet_) PrintTo(stream, ReportText(result.report, TerminalPalette(stream)));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Optimized> TransformAndWrite() {
    GF_ASSIGN_OR_RETURN(const ModelBytes model, job_.Prepare());
    ProgressLine progress(!quiet_);
    GF_ASSIGN_OR_RETURN(Optimized result, backend_.Optimize(model, job_.options, progress));
    GF_RETURN_IF_ERROR(job_.Write(result.model));
    return result;
  }

  FileJob job_;
  Backend backend_;
  bool output_as_text_ = false;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> TransformGraphCommand() { return std::make_unique<GraphTransformer>(); }

}  // namespace graphfold
