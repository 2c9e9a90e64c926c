#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "passes/base/text.h"

namespace graphfold {

// The names in the values of a flag such as --outputs. Commas or line ends separate
// them, so that a list may come from a file, where a word that starts with # starts a
// comment.
inline std::vector<std::string> NamesIn(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    for (const absl::string_view line :
         absl::StrSplit(WithoutByteOrderMark(list), absl::ByAnyChar("\r\n"))) {
      if (absl::StartsWith(line, "#")) continue;
      const absl::string_view text = line.substr(0, std::min(line.find(" #"), line.find("\t#")));
      for (const absl::string_view name : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
        names.emplace_back(name);
      }
    }
  }
  return names;
}

}  // namespace graphfold
