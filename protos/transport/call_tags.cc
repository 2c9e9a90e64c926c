#include "protos/transport/call_tags.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "passes/base/errors.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

bool IsLabelKey(absl::string_view key) {
  return !key.empty() && std::ranges::all_of(key, [](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains("_-./", letter);
  });
}

bool IsHex(absl::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool IsNonzeroHex(absl::string_view text, size_t digits) {
  return IsHex(text, digits) && text.find_first_not_of('0') != text.npos;
}

}  // namespace

absl::Status CallTags::AddLabel(absl::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == absl::string_view::npos) {
    return InvalidArgument("a label is KEY=VALUE, not ", Quoted(assignment));
  }
  const std::string key(absl::StripAsciiWhitespace(assignment.substr(0, equals)));
  if (labels.contains(key)) return InvalidArgument("the label ", Quoted(key), " is given twice");
  labels[key] = std::string(absl::StripAsciiWhitespace(assignment.substr(equals + 1)));
  return absl::OkStatus();
}

absl::Status CallTags::Check() const {
  if (!request_id.empty() && !IsRequestId(request_id)) {
    return InvalidArgument("a request id is up to ", kLongestRequestId,
                           " printable ASCII characters without spaces, not ", Quoted(request_id));
  }
  if (!traceparent.empty() && TraceIdOf(traceparent).empty()) {
    return InvalidArgument(Quoted(traceparent), " is not a W3C traceparent");
  }
  size_t bytes = 0;
  for (const auto& [key, value] : labels) {
    if (!IsLabelKey(key)) {
      return InvalidArgument("a label's key is made of letters, digits and '_-./', not ",
                             Quoted(key));
    }
    if (!IsUtf8(value)) return InvalidArgument("the label ", Quoted(key), " is not UTF-8");
    bytes += key.size() + value.size();
  }
  if (labels.size() > kMostLabels || bytes > kMostLabelBytes) {
    return InvalidArgument("a call takes at most ", kMostLabels, " labels of ", kMostLabelBytes,
                           " bytes in all, not ", labels.size(), " of ", bytes);
  }
  return absl::OkStatus();
}

bool IsRequestId(absl::string_view text) {
  return !text.empty() && text.size() <= kLongestRequestId &&
         std::ranges::all_of(text, absl::ascii_isgraph);
}

// VERSION-TRACE-PARENT-FLAGS. Versions after 00 may add fields.
std::string TraceIdOf(absl::string_view traceparent) {
  if (!std::ranges::all_of(traceparent, absl::ascii_isgraph)) return "";
  const std::vector<absl::string_view> fields = absl::StrSplit(traceparent, '-');
  if (fields.size() < 4 || (fields.size() > 4 && fields[0] == "00")) return "";
  const bool is_valid = IsHex(fields[0], 2) && fields[0] != "ff" && IsNonzeroHex(fields[1], 32) &&
                        IsNonzeroHex(fields[2], 16) && IsHex(fields[3], 2);
  return is_valid ? std::string(fields[1]) : "";
}

}  // namespace graphfold
