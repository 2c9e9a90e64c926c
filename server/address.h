#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace graphfold::server {

// Where to listen.
struct Address {
  // InvalidArgument unless `text` is HOST:PORT, with an IPv6 host in brackets.
  static absl::StatusOr<Address> Parse(absl::string_view text);

  // The same, or unix:PATH.
  static absl::StatusOr<Address> ParseOrSocketFile(absl::string_view text);

  bool IsSocketFile() const { return !socket_file.empty(); }
  // Whether only this machine can reach it. No name but "localhost" is taken on trust.
  bool IsLoopback() const;
  std::string ToString() const;

  std::string host;
  int port = 0;
  // If set, it stands in place of the other two.
  std::string socket_file;
};

}  // namespace graphfold::server
