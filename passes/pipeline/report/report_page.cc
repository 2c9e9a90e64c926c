#include "passes/pipeline/report/report_page.h"

#include "absl/strings/str_replace.h"
#include "graphfold/cli/output.pb.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_format.h"
#include "passes/pipeline/report/format.h"
#include "passes/pipeline/report/json.h"
#include "passes/pipeline/report/node_state.h"

namespace graphfold {
namespace {

constexpr char kPage[] =
#include "report_page.inc"
    ;

}  // namespace

absl::StatusOr<std::string> ReportPage(const v1::Report& report, const ModelBytes& model,
                                       const v1::OptimizeOptions& options,
                                       const std::string& model_path, const Resources& resources) {
  GF_ASSIGN_OR_RETURN(const Model original, ReadModel(model, options, resources));
  cli::Page page;
  page.set_model(Printable(model_path));
  *page.mutable_report() = report;
  for (const Node* node : original.graph.Nodes()) *page.add_nodes() = StateOf(*node);
  GF_ASSIGN_OR_RETURN(std::string json, ToJson(page, JsonStyle::kCompact));
  // Without a "<", nothing in the data can end the element that holds it.
  absl::StrReplaceAll({{"<", "\\u003c"}}, &json);
  return absl::StrReplaceAll(kPage, {{"{{data}}", json}});
}

}  // namespace graphfold
