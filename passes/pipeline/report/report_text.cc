#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "passes/pipeline/report/table.h"
#include "passes/pipeline/report/text.h"
namespace graphfold {
namespace {

// The remarks of one reason, batch norms first. It is never empty, and points into the report.
using RemarkGroup = std::vector<const v1::Remark*>;

constexpr size_t kRemarksPerReason = 3;

std::string PassTable(const v1::Report& report, const Palette& palette) {
  Table table({"Pass", "Time", "Rewrites", "Nodes", "Weights"});
  table.AddRow({"(input)", "", "", CountText(report.before().size().nodes()),
                BytesText(report.before().size().weight_bytes())});
  std::string footnote;
  for (const v1::PassReport& pass : report.passes()) {
    if (pass.changes_values()) footnote = "* may change the values of the outputs\n";
    table.AddRow({absl::StrCat(pass.name(), pass.changes_values() ? " *" : ""),
                  SecondsText(pass.seconds()), CountText(pass.rewrites()),
                  CountText(pass.after().nodes()), BytesText(pass.after().weight_bytes())},
                 pass.rewrites() == 0 ? Color::kDim : Color::kPlain);
  }
  return table.Text(palette) + footnote;
}

std::string OpTable(const v1::Report& report, const Palette& palette) {
  std::map<std::string, std::pair<uint64_t, uint64_t>> by_op;
  for (const auto& count : report.before().op_counts()) by_op[count.op()].first = count.count();
  for (const auto& count : report.after().op_counts()) by_op[count.op()].second = count.count();
  Table table({"Op", "Before", "After"});
  for (const auto& [op, counts] : by_op) {
    const auto [before, after] = counts;
    const Color changed = after < before ? Color::kGreen : Color::kPlain;
    table.AddRow({op, CountText(before), CountText(after)},
                 after == before ? Color::kDim : changed);
  }
  return table.Text(palette);
}

// Sums that lack some nodes cannot be compared, since the two may lack different ones.
std::string WorkTable(const v1::Report& report, const Palette& palette) {
  const v1::WorkEstimate& before = report.before().work();
  const v1::WorkEstimate& after = report.after().work();
  if (before.activation_bytes() == 0 || before.nodes_left_out() + after.nodes_left_out() > 0)
    return "";
  Table table({"Estimate", "Before", "After"});
  table.AddRow(
      {"Multiply-adds", CountText(before.multiply_adds()), CountText(after.multiply_adds())});
  table.AddRow(
      {"Activations", BytesText(before.activation_bytes()), BytesText(after.activation_bytes())});
  return table.Text(palette);
}

std::string Notes(const v1::Report& report, const Palette& palette) {
  std::string text;
  for (const std::string& note : report.notes()) {
    absl::StrAppend(&text, palette.Paint(Color::kBold, "Note:"), " ", Printable(note), "\n");
  }
  for (const v1::PassReport& pass : report.passes()) {
    if (pass.ignored_error().empty()) continue;
    absl::StrAppend(&text, palette.Paint(Color::kYellow, "Ignored error:"), " ",
                    Printable(absl::StrCat(pass.name(), ": ", pass.ignored_error())), "\n");
  }
  return text;
}

// The largest group comes first.
std::vector<RemarkGroup> RemarksByReason(const v1::Report& report) {
  std::map<v1::Reason, RemarkGroup> by_reason;
  for (const v1::Remark& remark : report.remarks()) by_reason[remark.reason()].push_back(&remark);
  std::vector<RemarkGroup> groups;
  for (auto& [reason, group] : by_reason) {
    std::stable_partition(group.begin(), group.end(), std::mem_fn(&v1::Remark::is_batch_norm));
    groups.push_back(std::move(group));
  }
  std::ranges::stable_sort(groups, std::greater(), &RemarkGroup::size);
  return groups;
}

// "TRAINING_MODE: 3 batch norms and 1 scaling".
std::string GroupTitle(const RemarkGroup& group) {
  const size_t batch_norms = std::ranges::count_if(group, &v1::Remark::is_batch_norm);
  std::vector<std::string> counts;
  if (batch_norms > 0) counts.push_back(CountText(batch_norms, "batch norm"));
  if (batch_norms < group.size())
    counts.push_back(CountText(group.size() - batch_norms, "scaling"));
  const v1::Reason reason = group.front()->reason();
  // A newer server may know more reasons.
  const std::string name =
      v1::Reason_IsValid(reason) ? v1::Reason_Name(reason) : absl::StrCat("Reason ", reason);
  return absl::StrCat(name, ": ", absl::StrJoin(counts, " and "));
}

std::string RemarkLines(const v1::Remark& remark) {
  std::string subject = absl::StrCat(remark.node(), " (", remark.op(), ")");
  if (!remark.function().empty()) absl::StrAppend(&subject, " in function ", remark.function());
  if (!remark.blocker().empty() && remark.blocker() != remark.node()) {
    absl::StrAppend(&subject, ", blocked by ", remark.blocker(), " (", remark.blocker_op(), ")");
  }
  return absl::StrCat("  ", Printable(subject), "\n    ", Printable(remark.message()), "\n");
}

std::string GroupText(const RemarkGroup& group, const Palette& palette) {
  std::string text = palette.Paint(Color::kYellow, "Not folded, " + GroupTitle(group)) + "\n";
  const size_t shown = std::min(group.size(), kRemarksPerReason);
  std::vector<std::string> advice;
  for (size_t i = 0; i < shown; ++i) {
    text += RemarkLines(*group[i]);
    const std::string& next = group[i]->advice();
    if (!next.empty() && std::ranges::count(advice, next) == 0) advice.push_back(next);
  }
  if (shown < group.size()) {
    absl::StrAppend(&text, "  and ", CountText(group.size() - shown),
                    " more; --report lists them all\n");
  }
  for (const std::string& line : advice) {
    absl::StrAppend(&text, "  ", palette.Paint(Color::kBold, "What to do:"), " ", Printable(line),
                    "\n");
  }
  return text;
}

std::string FloatNodesText(const v1::Report& report, const Palette& palette) {
  std::map<std::string, std::vector<const v1::FloatNode*>> by_reason;
  for (const v1::FloatNode& node : report.left_in_float()) {
    by_reason[node.reason()].push_back(&node);
  }
  std::string text;
  for (const auto& [reason, nodes] : by_reason) {
    const std::string title = absl::StrCat("Left in float, ", CountText(nodes.size(), "node"), ":");
    absl::StrAppend(&text, palette.Paint(Color::kYellow, title), " ", Printable(reason), "\n");
    const size_t shown = std::min(nodes.size(), kRemarksPerReason);
    for (size_t i = 0; i < shown; ++i) {
      absl::StrAppend(&text, "  ", Printable(nodes[i]->node()), " (", Printable(nodes[i]->op()),
                      ")\n");
    }
    if (shown == nodes.size()) continue;
    absl::StrAppend(&text, "  and ", CountText(nodes.size() - shown),
                    " more; --report lists them all\n");
  }
  return text;
}

std::string Headline(const v1::Report& report, const Palette& palette) {
  const v1::GraphSummary& before = report.before();
  const v1::GraphSummary& after = report.after();
  const uint64_t total = report.batch_norms_folded() + report.batch_norms_left();
  const std::string folded = absl::StrCat("Folded ", CountText(report.batch_norms_folded()), " of ",
                                          CountText(total, "batch norm"), ".");
  return absl::StrCat(
      total == 0 ? "" : palette.Paint(Color::kBold, folded) + " ",
      ChangeText(CountText(before.size().nodes()), CountText(after.size().nodes())), " nodes, ",
      ChangeText(BytesText(before.model_bytes()), BytesText(after.model_bytes())), ", in ",
      SecondsText(report.seconds()), " (", Printable(report.simd_target()), ").\n");
}

}  // namespace

std::string ReportText(const v1::Report& report, const Palette& palette) {
  std::vector<std::string> sections = {PassTable(report, palette), OpTable(report, palette),
                                       WorkTable(report, palette)};
  if (report.has_quantization())
    sections.push_back(QuantizationText(report.quantization(), palette));
  sections.push_back(Notes(report, palette));
  for (const RemarkGroup& group : RemarksByReason(report)) {
    sections.push_back(GroupText(group, palette));
  }
  sections.push_back(FloatNodesText(report, palette));
  sections.push_back(VerificationText(report.verification(), palette));
  sections.push_back(Headline(report, palette));
  std::erase(sections, "");
  return absl::StrJoin(sections, "\n");
}

}  // namespace graphfold
