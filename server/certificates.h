#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "protos/transport/credential_files.h"

namespace graphfold::server {

// The TLS credentials of one port, which can be replaced while it serves. gRPC's own file watcher
// cannot be told when to look, and does not check what it reads. Thread-safe.
//
// It must outlive the server that listens with it.
class Certificates : public grpc::ServerCredentials {
 public:
  // With `files.ca`, callers need a certificate.
  explicit Certificates(TlsFiles files) : files_(std::move(files)) {}

  // Reads the files, for new connections to use. On failure the old ones stay.
  absl::Status Load();

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  struct Pems {
    bool operator==(const Pems&) const = default;

    std::string ca;
    std::string certificate;
    std::string key;
  };

  int AddPortToServer(const std::string& address, grpc_server* server) override;
  // gRPC calls this before each handshake.
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* certificates, grpc_ssl_server_certificate_config** config);

  const TlsFiles files_;
  std::mutex mutex_;
  Pems pems_;
  bool is_fetched_ = false;
};

}  // namespace graphfold::server
