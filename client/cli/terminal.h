#pragma once

#include <cstdio>
#include <string>

#include "absl/strings/string_view.h"

namespace graphfold {

// The values are ANSI's codes.
enum class Color { kPlain = 0, kBold = 1, kDim = 2, kRed = 31, kGreen = 32, kYellow = 33 };

// Colours text, or leaves it plain.
class Palette {
 public:
  Palette() = default;
  // Colours only if `stream` is a terminal and NO_COLOR is unset or empty.
  static Palette For(std::FILE* stream);

  std::string Paint(Color color, absl::string_view text) const;

 private:
  bool colors_ = false;
};

// `text` with control characters escaped, so that a name cannot drive the terminal.
std::string Printable(absl::string_view text);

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
