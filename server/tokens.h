#pragma once

#include <array>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace graphfold::server {

// The bearer tokens that callers may show. Until some are loaded, everyone is
// let in. Thread-safe.
class Tokens {
 public:
  // Replaces the tokens with those in the file `path`. On failure the old ones stay.
  absl::Status Load(const std::string& path);

  // Unauthenticated unless `authorization`, the header's value, holds a token.
  absl::Status Check(absl::string_view authorization) const;

 private:
  // Comparing digests takes a time that tells nothing about a token.
  using Digest = std::array<unsigned char, 32>;
  static Digest DigestOf(absl::string_view token);

  mutable std::mutex mutex_;
  std::vector<Digest> digests_;
};

}  // namespace graphfold::server
