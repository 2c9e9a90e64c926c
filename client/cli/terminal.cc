#include "client/cli/terminal.h"

#include <unistd.h>

#include <cstdlib>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

bool IsTerminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && absl::NullSafeStringView(std::getenv("TERM")) != "dumb";
}

// The bytes of the control character that starts `text`, which is UTF-8, or 0.
size_t ControlLength(absl::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x20 || first == 0x7f) return 1;
  return first == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0 ? 2 : 0;
}

}  // namespace

Palette Palette::For(std::FILE* stream) {
  Palette palette;
  palette.colors_ = IsTerminal(stream) && absl::NullSafeStringView(std::getenv("NO_COLOR")).empty();
  return palette;
}

std::string Palette::Paint(Color color, absl::string_view text) const {
  if (!colors_ || color == Color::kPlain) return std::string(text);
  return absl::StrCat("\x1b[", static_cast<int>(color), "m", text, "\x1b[0m");
}

std::string Printable(absl::string_view text) {
  if (!IsUtf8(text)) return absl::CHexEscape(text);
  std::string result;
  while (!text.empty()) {
    if (const size_t length = ControlLength(text); length > 0) {
      result += absl::CHexEscape(text.substr(0, length));
      text.remove_prefix(length);
    } else {
      result += text.front();
      text.remove_prefix(1);
    }
  }
  return result;
}

void PrintTo(std::FILE* stream, absl::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
}

void PrintError(absl::string_view message) {
  const std::string lines =
      absl::StrJoin(absl::StrSplit(message, '\n'), "\n",
                    [](std::string* out, absl::string_view line) { *out += Printable(line); });
  PrintTo(stderr, absl::StrCat("graphfold: ", Palette::For(stderr).Paint(Color::kRed, "error:"),
                               " ", lines, "\n"));
}

void PrintWarning(absl::string_view message) {
  PrintTo(stderr,
          absl::StrCat("graphfold: ", Palette::For(stderr).Paint(Color::kYellow, "warning:"), " ",
                       Printable(message), "\n"));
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
