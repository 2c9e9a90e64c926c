#pragma once

#include <cstdio>
#include <string>

#include "absl/strings/string_view.h"
#include "passes/pipeline/report/format.h"

namespace graphfold {

// Colours text only if `stream` is a terminal and NO_COLOR is unset or empty.
class TerminalPalette : public Palette {
 public:
  explicit TerminalPalette(std::FILE* stream);

  std::string Paint(Color color, absl::string_view text) const override;

 private:
  bool colors_;
};

void PrintTo(std::FILE* stream, absl::string_view text);
// "graphfold: error: MESSAGE" or "graphfold: warning: MESSAGE" on standard error.
void PrintError(absl::string_view message);
void PrintWarning(absl::string_view message);

// One line on standard error that is overwritten as work goes on, and erased at
// the end. It shows only on a terminal.
class ProgressLine {
 public:
  explicit ProgressLine(bool wanted);
  ~ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void Show(absl::string_view text);

 private:
  bool enabled_;
  std::string shown_;
};

}  // namespace graphfold
