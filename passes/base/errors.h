#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace graphfold {

// The caller's model or request is at fault.
template <typename... Pieces>
absl::Status InvalidArgument(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// The request is past a stated limit.
template <typename... Pieces>
absl::Status PastLimit(const Pieces&... pieces) {
  return absl::ResourceExhaustedError(absl::StrCat(pieces...));
}

// `status` with "context: " before its message.
absl::Status WithContext(const absl::Status& status, absl::string_view context);

// Users' text as it goes into a message: in quotes, with control characters and
// invalid UTF-8 escaped, and cut short if it is very long.
std::string Quoted(absl::string_view text);

// Finds the candidate that a mistyped name most likely means.
class NearestName {
 public:
  // `typed` and the candidates must outlive this object.
  explicit NearestName(absl::string_view typed);

  void Consider(absl::string_view candidate);

  // "; did you mean 'x'?", or nothing if no candidate came close.
  std::string Suggestion() const;

 private:
  absl::string_view typed_;
  absl::string_view best_;
  size_t best_distance_;
};

}  // namespace graphfold
