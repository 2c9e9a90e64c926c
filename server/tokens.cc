#include "server/tokens.h"

#include <openssl/sha.h>

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "protos/transport/metadata.h"

namespace graphfold::server {

void Tokens::Replace(const std::vector<NamedToken>& tokens) {
  std::map<Digest, std::string> names;
  for (const NamedToken& each : tokens) names[DigestOf(each.token)] = each.name;
  const std::lock_guard lock(mutex_);
  names_ = std::move(names);
}

absl::StatusOr<std::string> Tokens::Check(absl::string_view authorization) const {
  const std::lock_guard lock(mutex_);
  if (names_.empty()) return "";
  const absl::string_view scheme = kBearerPrefix;
  if (!absl::StartsWithIgnoreCase(authorization, scheme)) {
    return absl::UnauthenticatedError("this server needs a bearer token");
  }
  const Digest shown = DigestOf(absl::StripAsciiWhitespace(authorization.substr(scheme.size())));
  if (const auto found = names_.find(shown); found != names_.end()) return found->second;
  return absl::UnauthenticatedError("the bearer token is not one of this server's");
}

Tokens::Digest Tokens::DigestOf(absl::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

}  // namespace graphfold::server
