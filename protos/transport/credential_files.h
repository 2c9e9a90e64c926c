#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace grpc::experimental {
class TlsCredentialsOptions;
}

namespace graphfold {

// The tokens in the file `path`, one a line, without blank lines and `#`
// comments. InvalidArgument if there is none, or one that no header can carry.
absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path);

// Paths of PEM files. Any may be empty, but a certificate and its key go together.
struct TlsFiles {
  // Whom to trust.
  std::string ca;
  std::string certificate;
  std::string key;

  bool empty() const { return ca.empty() && certificate.empty() && key.empty(); }
};

// Makes `options` use `files`, and read them again every `reload_seconds`. gRPC
// would only log a bad file and fail each handshake, so they are checked first.
absl::Status WatchTlsFiles(const TlsFiles& files, unsigned reload_seconds,
                           grpc::experimental::TlsCredentialsOptions& options);

}  // namespace graphfold
