#include "client/cli/report_page.h"

#include "absl/strings/str_replace.h"
#include "client/cli/json.h"
#include "client/cli/local_model.h"
#include "client/cli/terminal.h"
#include "graphfold/cli/output.pb.h"
#include "passes/base/status_macros.h"

namespace graphfold {
namespace {

constexpr char kPage[] =
#include "report_page.inc"
    ;

}  // namespace

absl::StatusOr<std::string> ReportPage(const v1::Report& report, const Graph& original,
                                       const std::string& model_path) {
  cli::Page page;
  page.set_model(Printable(model_path));
  *page.mutable_report() = report;
  for (const Node* node : original.Nodes()) *page.add_nodes() = StateOf(*node);
  GF_ASSIGN_OR_RETURN(std::string json, ToJson(page, JsonStyle::kCompact));
  // Without a "<", nothing in the data can end the element that holds it.
  absl::StrReplaceAll({{"<", "\\u003c"}}, &json);
  return absl::StrReplaceAll(kPage, {{"{{data}}", json}});
}

}  // namespace graphfold
