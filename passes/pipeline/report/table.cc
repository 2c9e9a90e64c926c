#include "passes/pipeline/report/table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace graphfold {
namespace {

// A longer cell pushes its own row out of line, rather than widening every row.
constexpr size_t kWidestColumn = 60;

size_t CharacterCount(absl::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

Table::Table(std::vector<std::string> headings, size_t text_columns)
    : text_columns_(text_columns), widths_(headings.size()) {
  AddRow(std::move(headings), Color::kBold);
}

void Table::AddRow(std::vector<std::string> cells, Color color) {
  for (size_t i = 0; i < cells.size(); ++i) {
    cells[i] = Printable(cells[i]);
    widths_[i] = std::clamp(CharacterCount(cells[i]), widths_[i], kWidestColumn);
  }
  rows_.push_back({std::move(cells), color});
}

std::string Table::Text(const Palette& palette) const {
  if (rows_.size() == 1) return "";
  std::string text;
  for (const Row& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      const std::string& cell = row.cells[i];
      const std::string padding(widths_[i] - std::min(widths_[i], CharacterCount(cell)), ' ');
      absl::StrAppend(&line, i < text_columns_ ? cell + padding : padding + cell, "   ");
    }
    absl::StrAppend(&text, palette.Paint(row.color, absl::StripTrailingAsciiWhitespace(line)),
                    "\n");
  }
  return text;
}

}  // namespace graphfold
