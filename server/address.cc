#include "server/address.h"

#include <arpa/inet.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "passes/base/errors.h"

namespace graphfold::server {
namespace {

constexpr absl::string_view kSocketFileScheme = "unix:";

}  // namespace

absl::StatusOr<Address> Address::Parse(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t colon = text.rfind(':');
  Address address{.host = absl::AsciiStrToLower(text.substr(0, colon))};
  const bool bracketed = absl::StartsWith(address.host, "[") && absl::EndsWith(address.host, "]");
  if (colon == absl::string_view::npos || address.host.empty() ||
      (!bracketed && address.host.find_first_of(":/, ") != std::string::npos) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return InvalidArgument(Quoted(text), " is not HOST:PORT, such as 127.0.0.1:8710 or [::1]:8710");
  }
  return address;
}

absl::StatusOr<Address> Address::ParseOrSocketFile(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (!absl::StartsWithIgnoreCase(text, kSocketFileScheme)) return Parse(text);
  const absl::string_view path = text.substr(kSocketFileScheme.size());
  if (path.empty()) return InvalidArgument(Quoted(text), " lacks the path of the socket");
  return Address{.socket_file = std::string(path)};
}

bool Address::IsLoopback() const {
  if (IsSocketFile()) return true;
  in_addr ipv4{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return ntohl(ipv4.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]";
}

std::string Address::ToString() const {
  if (IsSocketFile()) return absl::StrCat(kSocketFileScheme, socket_file);
  return absl::StrCat(host, ":", port);
}

}  // namespace graphfold::server
