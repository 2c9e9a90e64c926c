#pragma once

#include <cstddef>
#include <string>

#include "absl/strings/string_view.h"

namespace graphfold::server {

// Sends the process's log, gRPC's and protobuf's included, to standard error as
// "text" or "json". Call it before starting threads.
void SetUpLog(absl::string_view format, const std::string& level);

enum class Severity { kInfo, kWarning, kError };

// One line of the log. Whatever its values hold, it stays one line.
class LogLine {
 public:
  LogLine(Severity severity, absl::string_view message);

  // An empty text is left out.
  LogLine& Text(const char* key, absl::string_view value);
  LogLine& Count(const char* key, size_t value);
  LogLine& Seconds(const char* key, double value);

  void Write() const;

 private:
  LogLine& Field(const char* key, absl::string_view encoded);

  Severity severity_;
  std::string line_;
};

}  // namespace graphfold::server
