#pragma once

#include <string>
#include <vector>

#include "passes/pipeline/report/format.h"

namespace graphfold {

// Lays out rows of text in aligned columns under a heading.
class Table {
 public:
  // The first `text_columns` are aligned left; the rest hold figures, and are aligned right.
  explicit Table(std::vector<std::string> headings, size_t text_columns = 1);

  // There must be one cell per heading. Cells may hold users' text.
  void AddRow(std::vector<std::string> cells, Color color = Color::kPlain);

  // Empty if there is no row.
  std::string Text(const Palette& palette) const;

 private:
  struct Row {
    std::vector<std::string> cells;
    Color color;
  };

  size_t text_columns_;
  std::vector<size_t> widths_;
  std::vector<Row> rows_;
};

}  // namespace graphfold
