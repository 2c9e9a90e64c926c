#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace graphfold {

inline constexpr size_t kLongestRequestId = 64;
inline constexpr size_t kMostLabels = 16;
// Of all keys and values together, so that they fit gRPC's 8 KiB of metadata.
inline constexpr size_t kMostLabelBytes = 2048;

// What a caller says about a call so that it can be found in the server's log. None of it
// changes a result, and each part may be empty.
struct CallTags {
  // Adds the label "KEY=VALUE", without the spaces around either part.
  absl::Status AddLabel(absl::string_view assignment);
  // InvalidArgument unless each part is as described below, and within the limits above.
  absl::Status Check() const;

  // Printable ASCII without spaces.
  std::string request_id;
  // A key is made of ASCII letters, digits and "_-./". A value is any UTF-8 text.
  std::map<std::string, std::string> labels;
  // The W3C header of that name.
  std::string traceparent;
};

bool IsRequestId(absl::string_view text);

// The 32 hex digits that name the trace, or nothing if `traceparent` is malformed.
std::string TraceIdOf(absl::string_view traceparent);

}  // namespace graphfold
