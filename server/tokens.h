#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "protos/transport/credential_files.h"

namespace graphfold::server {

// The bearer tokens that callers may show. Until some are set, everyone is
// let in. Thread-safe.
class Tokens {
 public:
  void Replace(const std::vector<NamedToken>& tokens);

  // The name of the token in `authorization`, the header's value; empty if it has none.
  // Unauthenticated unless it is one of the tokens.
  absl::StatusOr<std::string> Check(absl::string_view authorization) const;

 private:
  // Comparing digests takes a time that tells nothing about a token.
  using Digest = std::array<unsigned char, 32>;
  static Digest DigestOf(absl::string_view token);

  mutable std::mutex mutex_;
  std::map<Digest, std::string> names_;
};

}  // namespace graphfold::server
