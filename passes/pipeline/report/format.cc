#include "passes/pipeline/report/format.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

// The bytes of the control character that starts `text`, which is UTF-8, or 0.
size_t ControlLength(absl::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x20 || first == 0x7f) return 1;
  return first == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0 ? 2 : 0;
}

}  // namespace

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

std::string CountText(uint64_t count) {
  std::string digits = absl::StrCat(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string CountText(uint64_t count, absl::string_view noun) {
  return absl::StrCat(CountText(count), " ", noun, count == 1 ? "" : "s");
}

std::string BytesText(uint64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  double size = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB"}) {
    if (size < 1024) return absl::StrFormat("%.1f %s", size, unit);
    size /= 1024;
  }
  return absl::StrFormat("%.2f GiB", size);
}

std::string SecondsText(double seconds) {
  return seconds < 1 ? absl::StrFormat("%.2f ms", seconds * 1e3)
                     : absl::StrFormat("%.2f s", seconds);
}

std::string ChangeText(absl::string_view before, absl::string_view after) {
  return before == after ? std::string(before) : absl::StrCat(before, " -> ", after);
}

}  // namespace graphfold
