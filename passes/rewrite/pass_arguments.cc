#include "passes/rewrite/pass_arguments.h"

#include "absl/strings/numbers.h"

namespace graphfold {

void PassArguments::Add(absl::string_view name, absl::string_view value) {
  values_[std::string(name)].emplace_back(value);
}

absl::Span<const std::string> PassArguments::Strings(absl::string_view name) const {
  const auto entry = values_.find(std::string(name));
  return entry == values_.end() ? absl::Span<const std::string>() : entry->second;
}

std::optional<std::string> PassArguments::String(absl::string_view name) const {
  const absl::Span<const std::string> values = Strings(name);
  return values.empty() ? std::nullopt : std::optional(values.front());
}

std::optional<bool> PassArguments::Bool(absl::string_view name) const {
  bool value = false;
  return absl::SimpleAtob(String(name).value_or(""), &value) ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> PassArguments::Int(absl::string_view name) const {
  int64_t value = 0;
  return absl::SimpleAtoi(String(name).value_or(""), &value) ? std::optional(value) : std::nullopt;
}

std::optional<double> PassArguments::Float(absl::string_view name) const {
  double value = 0;
  return absl::SimpleAtod(String(name).value_or(""), &value) ? std::optional(value) : std::nullopt;
}

}  // namespace graphfold
