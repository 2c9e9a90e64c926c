#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace graphfold {

// The arguments of one pass. The pipeline parser has checked them against the
// pass table and filled in its defaults, so a parameter is missing here only if
// it is optional and has no default.
class PassArguments {
 public:
  void Add(absl::string_view name, absl::string_view value);

  std::optional<bool> Bool(absl::string_view name) const;
  std::optional<int64_t> Int(absl::string_view name) const;
  std::optional<double> Float(absl::string_view name) const;
  std::optional<std::string> String(absl::string_view name) const;
  // The values of a repeated parameter, in order.
  absl::Span<const std::string> Strings(absl::string_view name) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace graphfold
