#pragma once

#include <cstddef>
#include <string>

#include "passes/base/resources.h"
#include "protos/transport/credential_files.h"

namespace graphfold::server {

// How a server is set up. flags.cc describes each field.
struct ServerOptions {
  // HOST:PORT, where port 0 picks a free one. The first may be unix:PATH, the others "off".
  std::string listen = "127.0.0.1:8710";
  std::string metrics_listen = "127.0.0.1:8711";
  std::string health_listen = "off";

  // ParseFlags() fits the defaults of `workers` and `memory_limit` to the process's limits.
  size_t workers = 1;
  size_t queue_size = 64;
  size_t memory_limit = size_t{8} << 30;
  size_t budget_factor = 3;
  size_t budget_base = size_t{64} << 20;
  size_t budget_runtime = size_t{1} << 30;

  size_t max_model_size = size_t{2} << 30;
  size_t max_unary_size = size_t{4} << 20;
  Limits limits;
  double stall_seconds = 30;
  double work_seconds = 600;
  double grace_seconds = 25;
  bool stop_with_stdin = false;

  // With `tls.ca`, callers need a certificate.
  TlsFiles tls;
  std::string token_file;
  unsigned reload_seconds = 30;
  bool allow_plaintext = false;

  std::string pipelines_file;
  std::string log_format = "text";
  std::string log_level = "info";
};

}  // namespace graphfold::server
