#include "protos/transport/credential_files.h"

#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

constexpr size_t kLongestTokenName = 64;

absl::Status BadTlsFile(absl::string_view role, const std::string& path) {
  const auto error = ERR_get_error();
  ERR_clear_error();
  const char* reason = ERR_SYSTEM_ERROR(error) ? std::strerror(ERR_GET_REASON(error))
                                               : ERR_reason_error_string(error);
  return InvalidArgument("cannot use ", Quoted(path), " as ", role, ": ",
                         absl::NullSafeStringView(reason));
}

bool IsTokenName(absl::string_view name) {
  return !name.empty() && name.size() <= kLongestTokenName &&
         std::ranges::all_of(name, [](char letter) {
           return absl::ascii_isalnum(letter) || absl::StrContains("_-.@", letter);
         });
}

// The word "name=" keeps a secret from being taken for the name, which is public. For the same
// reason no message quotes the line.
absl::StatusOr<NamedToken> ParseTokenLine(absl::string_view line) {
  const absl::string_view token = line.substr(0, line.find_first_of(" \t"));
  absl::string_view name = absl::StripLeadingAsciiWhitespace(line.substr(token.size()));
  const bool is_named = absl::ConsumePrefix(&name, "name=");
  if (!std::ranges::all_of(token, absl::ascii_isgraph) || (!is_named && !name.empty())) {
    return InvalidArgument(
        "a token is printable ASCII without spaces, and only name=NAME may follow it");
  }
  if (is_named && !IsTokenName(name)) {
    return InvalidArgument("a token's name is up to ", kLongestTokenName,
                           " letters, digits and '_-.@'");
  }
  return NamedToken{std::string(token), std::string(name)};
}

}  // namespace

absl::Status CheckTlsFiles(const TlsFiles& files) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> tls(SSL_CTX_new(TLS_method()),
                                                              SSL_CTX_free);
  // An encrypted key must fail, not prompt.
  SSL_CTX_set_default_passwd_cb(tls.get(), [](char*, int, int, void*) { return -1; });
  if (!files.ca.empty() && SSL_CTX_load_verify_file(tls.get(), files.ca.c_str()) != 1) {
    return BadTlsFile("PEM CA certificates", files.ca);
  }
  if (files.certificate.empty() != files.key.empty()) {
    return InvalidArgument("a TLS certificate and its key must be given together");
  }
  if (files.certificate.empty()) return absl::OkStatus();
  if (SSL_CTX_use_certificate_chain_file(tls.get(), files.certificate.c_str()) != 1) {
    return BadTlsFile("a PEM certificate", files.certificate);
  }
  if (SSL_CTX_use_PrivateKey_file(tls.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(tls.get()) != 1) {
    return BadTlsFile("the certificate's unencrypted PEM key", files.key);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NamedToken>> ReadNamedTokens(const std::string& path) {
  std::ifstream file(path);
  if (!file) return InvalidArgument("cannot read ", Quoted(path), ": ", std::strerror(errno));
  std::vector<NamedToken> tokens;
  std::map<std::string, std::string> names;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    const absl::string_view text = absl::StripAsciiWhitespace(WithoutByteOrderMark(line));
    if (text.empty() || text.front() == '#') continue;
    const std::string place = absl::StrCat(Quoted(path), " line ", number);
    const absl::StatusOr<NamedToken> parsed = ParseTokenLine(text);
    if (!parsed.ok()) return WithContext(parsed.status(), place);
    const auto first = names.emplace(parsed->token, parsed->name).first;
    if (first->second != parsed->name) {
      return InvalidArgument(place, ": an earlier line has the same token under another name");
    }
    tokens.push_back(*parsed);
  }
  if (tokens.empty()) return InvalidArgument(Quoted(path), " holds no token");
  return tokens;
}

absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path) {
  GF_ASSIGN_OR_RETURN(const std::vector<NamedToken> named, ReadNamedTokens(path));
  std::vector<std::string> tokens(named.size());
  std::ranges::transform(named, tokens.begin(), &NamedToken::token);
  return tokens;
}

absl::Status WatchTlsFiles(const TlsFiles& files, unsigned reload_seconds,
                           grpc::experimental::TlsCredentialsOptions& options) {
  if (files.empty()) return absl::OkStatus();
  GF_RETURN_IF_ERROR(CheckTlsFiles(files));
  options.set_certificate_provider(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          files.key, files.certificate, files.ca, reload_seconds));
  if (!files.ca.empty()) options.watch_root_certs();
  if (!files.certificate.empty()) options.watch_identity_key_cert_pairs();
  return absl::OkStatus();
}

}  // namespace graphfold
