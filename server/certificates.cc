#include "server/certificates.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

#include <utility>

#include "passes/base/status_macros.h"
#include "passes/io/small_file.h"

namespace graphfold::server {

absl::Status Certificates::Load() {
  GF_RETURN_IF_ERROR(CheckTlsFiles(files_));
  Pems pems;
  GF_ASSIGN_OR_RETURN(pems.certificate, ReadSmallFile(files_.certificate));
  GF_ASSIGN_OR_RETURN(pems.key, ReadSmallFile(files_.key));
  if (!files_.ca.empty()) {
    GF_ASSIGN_OR_RETURN(pems.ca, ReadSmallFile(files_.ca));
  }
  const std::lock_guard lock(mutex_);
  if (pems != pems_) is_fetched_ = false;
  pems_ = std::move(pems);
  return absl::OkStatus();
}

int Certificates::AddPortToServer(const std::string& address, grpc_server* server) {
  const auto request = files_.ca.empty()
                           ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                           : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
      grpc_ssl_server_credentials_create_options_using_config_fetcher(request, Fetch, this));
  const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
  grpc_server_credentials_release(credentials);
  return port;
}

grpc_ssl_certificate_config_reload_status Certificates::Fetch(
    void* certificates, grpc_ssl_server_certificate_config** config) {
  Certificates& self = *static_cast<Certificates*>(certificates);
  const std::lock_guard lock(self.mutex_);
  if (self.is_fetched_) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  self.is_fetched_ = true;
  const Pems& pems = self.pems_;
  const grpc_ssl_pem_key_cert_pair identity = {pems.key.c_str(), pems.certificate.c_str()};
  // gRPC insists on roots even if it asks no caller for a certificate, and then never uses them.
  const std::string& roots = self.files_.ca.empty() ? pems.certificate : pems.ca;
  *config = grpc_ssl_server_certificate_config_create(roots.c_str(), &identity, 1);
  return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

}  // namespace graphfold::server
