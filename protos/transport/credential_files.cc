#include "protos/transport/credential_files.h"

#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>

#include "absl/strings/ascii.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

absl::Status BadTlsFile(absl::string_view role, const std::string& path) {
  const auto error = ERR_get_error();
  ERR_clear_error();
  const char* reason = ERR_SYSTEM_ERROR(error) ? std::strerror(ERR_GET_REASON(error))
                                               : ERR_reason_error_string(error);
  return InvalidArgument("cannot use ", Quoted(path), " as ", role, ": ",
                         absl::NullSafeStringView(reason));
}

absl::Status Check(const TlsFiles& files) {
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

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path) {
  std::ifstream file(path);
  if (!file) return InvalidArgument("cannot read ", Quoted(path), ": ", std::strerror(errno));
  std::vector<std::string> tokens;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    const absl::string_view token = absl::StripAsciiWhitespace(WithoutByteOrderMark(line));
    if (token.empty() || token.front() == '#') continue;
    if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
      return InvalidArgument(Quoted(path), " line ", number,
                             ": a token is printable ASCII without spaces");
    }
    tokens.emplace_back(token);
  }
  if (tokens.empty()) return InvalidArgument(Quoted(path), " holds no token");
  return tokens;
}

absl::Status WatchTlsFiles(const TlsFiles& files, unsigned reload_seconds,
                           grpc::experimental::TlsCredentialsOptions& options) {
  if (files.empty()) return absl::OkStatus();
  GF_RETURN_IF_ERROR(Check(files));
  options.set_certificate_provider(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          files.key, files.certificate, files.ca, reload_seconds));
  if (!files.ca.empty()) options.watch_root_certs();
  if (!files.certificate.empty()) options.watch_identity_key_cert_pairs();
  return absl::OkStatus();
}

}  // namespace graphfold
