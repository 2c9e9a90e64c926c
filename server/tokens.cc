#include "server/tokens.h"

#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "passes/base/status_macros.h"
#include "protos/transport/credential_files.h"
#include "protos/transport/metadata.h"

namespace graphfold::server {

absl::Status Tokens::Load(const std::string& path) {
  GF_ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ReadTokens(path));
  std::vector<Digest> digests(tokens.size());
  std::ranges::transform(tokens, digests.begin(), DigestOf);
  const std::lock_guard lock(mutex_);
  digests_ = std::move(digests);
  return absl::OkStatus();
}

absl::Status Tokens::Check(absl::string_view authorization) const {
  const std::lock_guard lock(mutex_);
  if (digests_.empty()) return absl::OkStatus();
  const absl::string_view scheme = kBearerPrefix;
  if (!absl::StartsWithIgnoreCase(authorization, scheme)) {
    return absl::UnauthenticatedError("this server needs a bearer token");
  }
  const Digest shown = DigestOf(absl::StripAsciiWhitespace(authorization.substr(scheme.size())));
  if (std::ranges::find(digests_, shown) != digests_.end()) return absl::OkStatus();
  return absl::UnauthenticatedError("the bearer token is not one of this server's");
}

Tokens::Digest Tokens::DigestOf(absl::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

}  // namespace graphfold::server
