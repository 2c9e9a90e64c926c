#include "client/cli/terminal.h"

#include <unistd.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace graphfold {
namespace {

// These are in the order of Color.
constexpr int kAnsiCodes[] = {0, 1, 2, 31, 32, 33};

bool IsTerminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && absl::NullSafeStringView(std::getenv("TERM")) != "dumb";
}

}  // namespace

TerminalPalette::TerminalPalette(std::FILE* stream)
    : colors_(IsTerminal(stream) && absl::NullSafeStringView(std::getenv("NO_COLOR")).empty()) {}

std::string TerminalPalette::Paint(Color color, absl::string_view text) const {
  if (!colors_ || color == Color::kPlain) return std::string(text);
  return absl::StrCat("\x1b[", kAnsiCodes[static_cast<int>(color)], "m", text, "\x1b[0m");
}

void PrintTo(std::FILE* stream, absl::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
}

void PrintError(absl::string_view message) {
  const std::string lines =
      absl::StrJoin(absl::StrSplit(message, '\n'), "\n",
                    [](std::string* out, absl::string_view line) { *out += Printable(line); });
  PrintTo(stderr, absl::StrCat("graphfold: ", TerminalPalette(stderr).Paint(Color::kRed, "error:"),
                               " ", lines, "\n"));
}

void PrintWarning(absl::string_view message) {
  PrintTo(stderr,
          absl::StrCat("graphfold: ", TerminalPalette(stderr).Paint(Color::kYellow, "warning:"),
                       " ", Printable(message), "\n"));
}

ProgressLine::ProgressLine(bool wanted) : enabled_(wanted && IsTerminal(stderr)) {}

ProgressLine::~ProgressLine() { Show(""); }

void ProgressLine::Show(absl::string_view text) {
  const std::string line = Printable(text);
  if (!enabled_ || line == shown_) return;
  PrintTo(stderr, absl::StrCat("\r", std::string(shown_.size(), ' '), "\r", line));
  shown_ = line;
}

}  // namespace graphfold
