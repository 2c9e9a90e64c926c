#include "passes/base/errors.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

constexpr size_t kLongestName = 300;

// Edit distance without regard to case, or `bound` if it is at least that.
size_t Distance(absl::string_view a, absl::string_view b, size_t bound) {
  if (std::max(a.size(), b.size()) - std::min(a.size(), b.size()) >= bound) return bound;
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const bool differs = absl::ascii_tolower(letter) != absl::ascii_tolower(b[j - 1]);
      const size_t best = std::min({diagonal + (differs ? 1 : 0), row[j] + 1, row[j - 1] + 1});
      diagonal = std::exchange(row[j], best);
    }
    if (*std::min_element(row.begin(), row.end()) >= bound) return bound;
  }
  return row.back();
}

}  // namespace

absl::Status WithContext(const absl::Status& status, absl::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

std::string Quoted(absl::string_view text) {
  const absl::string_view head = Utf8Prefix(text, kLongestName);
  return absl::StrCat("'", IsUtf8(head) ? absl::Utf8SafeCEscape(head) : absl::CEscape(head),
                      head.size() < text.size() ? "...'" : "'");
}

NearestName::NearestName(absl::string_view typed)
    : typed_(typed), best_distance_(typed.size() / 3 + 2) {}

void NearestName::Consider(absl::string_view candidate) {
  if (typed_.size() > kLongestName) return;
  // A name typed without its scope, or a scope without its last part, is one slip.
  const bool is_part = candidate.size() > typed_.size() &&
                       ((absl::EndsWith(candidate, typed_) &&
                         candidate[candidate.size() - typed_.size() - 1] == '/') ||
                        (absl::StartsWith(candidate, typed_) && candidate[typed_.size()] == '/'));
  const size_t distance = is_part ? 1 : Distance(typed_, candidate, best_distance_);
  if (distance < best_distance_) {
    best_distance_ = distance;
    best_ = candidate;
  }
}

std::string NearestName::Suggestion() const {
  return best_.empty() ? "" : absl::StrCat("; did you mean ", Quoted(best_), "?");
}

}  // namespace graphfold
