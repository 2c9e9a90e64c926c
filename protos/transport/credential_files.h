#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace grpc::experimental {
class TlsCredentialsOptions;
}

namespace graphfold {

struct NamedToken {
  std::string token;
  // Empty for none.
  std::string name;
};

// The tokens in the file `path`, without blank lines and `#` comments. A line is "TOKEN" or
// "TOKEN name=NAME". InvalidArgument if there is none, or one that no header can carry.
absl::StatusOr<std::vector<NamedToken>> ReadNamedTokens(const std::string& path);

// The same without the names.
absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path);

// Paths of PEM files. Any may be empty, but a certificate and its key go together.
struct TlsFiles {
  // Whom to trust.
  std::string ca;
  std::string certificate;
  std::string key;

  bool empty() const { return ca.empty() && certificate.empty() && key.empty(); }
};

// InvalidArgument unless each file is usable, and the key is that of the certificate.
absl::Status CheckTlsFiles(const TlsFiles& files);

// Makes `options` use `files`, and read them again every `reload_seconds`. gRPC
// would only log a bad file and fail each handshake, so they are checked first.
absl::Status WatchTlsFiles(const TlsFiles& files, unsigned reload_seconds,
                           grpc::experimental::TlsCredentialsOptions& options);

}  // namespace graphfold
