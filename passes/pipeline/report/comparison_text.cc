#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "passes/pipeline/report/format.h"
#include "passes/pipeline/report/node_state.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

using cli::Comparison;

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

std::string ComparisonText(const Comparison& comparison, const Palette& palette) {
  if (comparison.same()) return "";
  std::string text;
  const auto add_line = [&](Color color, const char* mark, const std::string& line) {
    absl::StrAppend(&text, palette.Paint(color, mark + line), "\n");
  };
  for (const auto& node : comparison.removed()) add_line(Color::kRed, "- ", NodeText(node));
  for (const auto& node : comparison.added()) add_line(Color::kGreen, "+ ", NodeText(node));
  for (const Comparison::NodeChange& change : comparison.changed()) {
    add_line(Color::kYellow, "~ ", NodeText(change.after()));
    text += WasLine("    ", change.before(), change.after());
    for (const auto& attribute : change.attributes()) text += AttributeLine(attribute);
  }
  for (const std::string& change : comparison.other_changes())
    add_line(Color::kYellow, "! ", Printable(change));
  add_line(Color::kBold, "\n",
           absl::StrCat(CountText(comparison.removed_size(), "node"), " removed, ",
                        CountText(comparison.added_size()), " added, ",
                        CountText(comparison.changed_size()), " changed, ",
                        CountText(comparison.unchanged()), " unchanged."));
  return text;
}

}  // namespace graphfold
