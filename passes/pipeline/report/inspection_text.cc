#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "passes/pipeline/report/table.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

using v1::Inspection;
using Tensors = google::protobuf::RepeatedPtrField<Inspection::Tensor>;

constexpr int kMostTensors = 20;
constexpr int kMostUnusedNodes = 3;

const char* FormatName(v1::ModelFormat format) {
  switch (format) {
    case v1::GRAPH_DEF_TEXT:
      return "Text GraphDef";
    case v1::META_GRAPH_DEF:
      return "MetaGraphDef";
    case v1::SAVED_MODEL:
      return "SavedModel";
    default:
      return "GraphDef";
  }
}

std::string Overview(const Inspection& inspection, const Palette& palette) {
  const v1::GraphSummary& summary = inspection.summary();
  std::vector<std::string> parts = {CountText(summary.size().nodes(), "node")};
  if (inspection.functions() > 0) parts.push_back(CountText(inspection.functions(), "function"));
  parts.push_back(BytesText(summary.size().weight_bytes()) + " of constants");
  if (inspection.variable_bytes() > 0)
    parts.push_back(BytesText(inspection.variable_bytes()) + " of variables");
  return absl::StrCat(palette.Paint(Color::kBold, FormatName(inspection.format())), " of ",
                      BytesText(summary.model_bytes()), ": ", absl::StrJoin(parts, ", "), "\n");
}

void AddRows(const char* role, const Tensors& tensors, Table& table) {
  for (int i = 0; i < std::min(tensors.size(), kMostTensors); ++i) {
    const Inspection::Tensor& tensor = tensors[i];
    table.AddRow(
        {role, tensor.key().empty() ? tensor.name() : tensor.key(), tensor.type(), tensor.shape()});
  }
  if (tensors.size() > kMostTensors) {
    table.AddRow(
        {role, absl::StrCat("and ", CountText(tensors.size() - kMostTensors), " more"), "", ""},
        Color::kDim);
  }
}

std::string EndsTable(const std::string& title, const Tensors& inputs, const Tensors& outputs,
                      const Palette& palette) {
  Table table({title, "Name", "Type", "Shape"}, 4);
  AddRows("input", inputs, table);
  AddRows("output", outputs, table);
  return table.Text(palette);
}

std::string OpTable(const Inspection& inspection, const Palette& palette) {
  const auto& by_name = inspection.summary().op_counts();
  std::vector<v1::GraphSummary::OpCount> counts(by_name.begin(), by_name.end());
  std::ranges::stable_sort(counts, std::greater(), &v1::GraphSummary::OpCount::count);
  Table table({"Op", "Count"});
  for (const auto& count : counts) table.AddRow({count.op(), CountText(count.count())});
  return table.Text(palette);
}

std::string BatchNormTable(const Inspection& inspection, const Palette& palette) {
  Table table({"Batch norm", "Mode", "Where", "Count"}, 3);
  for (const Inspection::BatchNorms& row : inspection.batch_norms()) {
    table.AddRow({row.spelling(), row.training() ? "training" : "inference",
                  row.in_function() ? "in functions" : "main graph", CountText(row.count())});
  }
  return table.Text(palette);
}

std::string SwitchTable(const Inspection& inspection, const Palette& palette) {
  Table table({"Likely learning phase", "Type", "Branches"}, 2);
  for (const Inspection::Switch& found : inspection.learning_phase_switches()) {
    table.AddRow(
        {found.placeholder().name(), found.placeholder().type(), CountText(found.branches())});
  }
  return table.Text(palette);
}

std::string UnusedNodes(const Inspection& inspection, const Palette& palette) {
  const auto& names = inspection.unused_nodes();
  if (names.empty()) return "";
  const std::string first =
      absl::StrJoin(names.begin(), names.begin() + std::min(names.size(), kMostUnusedNodes), ", ");
  return absl::StrCat(palette.Paint(Color::kBold, "Unused:"), " ", CountText(names.size(), "node"),
                      " with ", BytesText(inspection.unused_weight_bytes()), " of constants (",
                      Printable(first), names.size() > kMostUnusedNodes ? ", ...)\n" : ")\n");
}

void AppendShellWord(std::string* out, const std::string& word) {
  const bool plain = std::ranges::all_of(
      word, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("_-+./,:=", c); });
  *out += plain ? word : absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

std::string Outcome(const Inspection::Forecast& forecast) {
  if (!forecast.error().empty()) return "would fail: " + Printable(forecast.error());
  const uint64_t total = forecast.batch_norms_folded() + forecast.batch_norms_left();
  const std::string folds = absl::StrCat("fold ", CountText(forecast.batch_norms_folded()), " of ",
                                         CountText(total, "batch norm"), " and ");
  return absl::StrCat("would ", total > 0 ? folds : "", "leave ",
                      CountText(forecast.size().nodes(), "node"), ".");
}

std::string NextStep(const Inspection& inspection, const Palette& palette) {
  const Inspection::Forecast& forecast = inspection.forecast();
  const std::string heading = palette.Paint(Color::kBold, "Next:") + "\n  ";
  if (!inspection.next_command().empty()) {
    const std::string command = absl::StrJoin(inspection.next_command(), " ", AppendShellWord);
    return absl::StrCat(heading, Printable(command), "\nThat ", Outcome(forecast), "\n");
  }
  if (forecast.error().empty()) return absl::StrCat("Optimizing ", Outcome(forecast), "\n");
  return absl::StrCat(heading, Printable(forecast.error()), "\n");
}

}  // namespace

std::string InspectionText(const Inspection& inspection, const Palette& palette) {
  std::vector<std::string> sections = {Overview(inspection, palette)};
  for (const Inspection::Signature& signature : inspection.signatures()) {
    sections.push_back(EndsTable("Signature " + signature.key(), signature.inputs(),
                                 signature.outputs(), palette));
  }
  sections.insert(sections.end(),
                  {EndsTable("Likely", inspection.inputs(), inspection.outputs(), palette),
                   OpTable(inspection, palette), BatchNormTable(inspection, palette),
                   SwitchTable(inspection, palette), UnusedNodes(inspection, palette),
                   NextStep(inspection, palette)});
  std::erase(sections, "");
  return absl::StrJoin(sections, "\n");
}

}  // namespace graphfold
