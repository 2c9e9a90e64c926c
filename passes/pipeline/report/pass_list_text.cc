#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

// "op=<string>...", "[max_inputs=1]".
void AppendParameter(std::string* out, const v1::PassInfo::Parameter& parameter) {
  const std::string& value = parameter.default_value();
  const std::string text =
      absl::StrCat(parameter.name(), "=", value.empty() ? "<" + parameter.type() + ">" : value,
                   parameter.repeated() ? "..." : "");
  *out += parameter.required() ? text : "[" + text + "]";
}

}  // namespace

std::string PassListText(const v1::ListPassesResponse& list, const Palette& palette) {
  std::string text = "Passes\n";
  for (const v1::PassInfo& pass : list.passes()) {
    const std::string parameters = absl::StrJoin(pass.parameters(), ", ", AppendParameter);
    absl::StrAppend(
        &text, "  ", palette.Paint(Color::kBold, Printable(pass.name())),
        parameters.empty() ? "" : "(" + Printable(parameters) + ")",
        pass.changes_values() ? palette.Paint(Color::kYellow, "  [changes values]") : "",
        "\n      ", Printable(pass.summary()), "\n");
  }
  text += "\nPipelines\n";
  for (const v1::PipelineInfo& pipeline : list.pipelines()) {
    absl::StrAppend(&text, "  ", palette.Paint(Color::kBold, Printable(pipeline.name())), "\n");
    if (!pipeline.summary().empty()) {
      absl::StrAppend(&text, "      ", Printable(pipeline.summary()), "\n");
    }
    const std::vector<absl::string_view> words =
        absl::StrSplit(pipeline.passes(), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
    absl::StrAppend(&text, "      = ", Printable(absl::StrJoin(words, " ")), "\n");
  }
  return text;
}

}  // namespace graphfold
