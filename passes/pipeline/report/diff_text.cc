#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

using v1::Comparison;

// "y = Mul(x, k)".
std::string NodeText(const v1::NodeState& node) {
  return Printable(
      absl::StrCat(node.name(), " = ", node.op(), "(", absl::StrJoin(node.inputs(), ", "), ")"));
}

// `diff` is a Rewrite or a Comparison.
std::string RemovedAndAdded(const char* indent, const auto& diff, const Palette& palette) {
  std::string text;
  for (const v1::NodeState& node : diff.removed())
    absl::StrAppend(&text, indent, palette.Paint(Color::kRed, "- " + NodeText(node)), "\n");
  for (const v1::NodeState& node : diff.added())
    absl::StrAppend(&text, indent, palette.Paint(Color::kGreen, "+ " + NodeText(node)), "\n");
  return text;
}

// The node as it is now, with `suffix`, and then as it was, unless that reads the same.
std::string ChangedNode(const char* indent, const auto& change, const std::string& suffix,
                        const Palette& palette) {
  const std::string was = NodeText(change.before());
  const std::string now = NodeText(change.after());
  return absl::StrCat(indent, palette.Paint(Color::kYellow, "~ " + now + suffix), "\n",
                      was == now ? "" : absl::StrCat(indent, "    was ", was, "\n"));
}

std::string RewriteText(const v1::Rewrite& rewrite, const Palette& palette) {
  std::string title = absl::StrCat(rewrite.rule(), " at ", rewrite.node());
  if (!rewrite.function().empty()) absl::StrAppend(&title, " in function ", rewrite.function());
  std::string text = "  " + Printable(title) + "\n";
  text += RemovedAndAdded("    ", rewrite, palette);
  for (const v1::NodeChange& change : rewrite.changed()) {
    const std::string attributes = Printable(absl::StrJoin(change.attributes(), ", "));
    text +=
        ChangedNode("    ", change, attributes.empty() ? "" : "  [" + attributes + "]", palette);
  }
  return text;
}

std::string AttributeLine(const Comparison::AttributeChange& change) {
  const auto or_absent = [](const std::string& text) { return text.empty() ? "(absent)" : text; };
  std::string line = absl::StrCat(
      change.name(), ": ", ChangeText(or_absent(change.before()), or_absent(change.after())));
  if (change.has_weights()) {
    const Comparison::WeightChange& weights = change.weights();
    absl::StrAppendFormat(&line, ", %s of %s changed, by at most %.3g (largest value %.3g)",
                          CountText(weights.elements_changed()),
                          CountText(weights.elements(), "element"), weights.largest_change(),
                          weights.largest_value());
  } else if (change.before() == change.after()) {
    line += ", with other contents";
  }
  return absl::StrCat("    ", Printable(line), "\n");
}

}  // namespace

std::string RewritesText(const v1::Report& report, const Palette& palette) {
  std::string text;
  for (const v1::PassReport& pass : report.passes()) {
    if (pass.diff().empty()) continue;
    absl::StrAppend(&text, palette.Paint(Color::kBold, Printable(pass.name())), "\n");
    for (const v1::Rewrite& rewrite : pass.diff()) text += RewriteText(rewrite, palette);
    text += "\n";
  }
  return text;
}

std::string ComparisonText(const Comparison& comparison, const Palette& palette) {
  if (comparison.same()) return "";
  std::string text = RemovedAndAdded("", comparison, palette);
  for (const Comparison::NodeChange& change : comparison.changed()) {
    text += ChangedNode("", change, "", palette);
    for (const auto& attribute : change.attributes()) text += AttributeLine(attribute);
  }
  for (const std::string& change : comparison.other_changes())
    text += palette.Paint(Color::kYellow, "! " + Printable(change)) + "\n";
  const std::string totals = absl::StrCat(
      "\n", CountText(comparison.removed_size(), "node"), " removed, ",
      CountText(comparison.added_size()), " added, ", CountText(comparison.changed_size()),
      " changed, ", CountText(comparison.unchanged()), " unchanged.");
  return text + palette.Paint(Color::kBold, totals) + "\n";
}

}  // namespace graphfold
