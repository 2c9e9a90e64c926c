#include "client/cli/figures.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace graphfold {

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
