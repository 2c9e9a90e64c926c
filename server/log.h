#pragma once

#include <cstddef>
#include <string>

#include "absl/strings/string_view.h"

namespace graphfold::server {

// Sends the process's log, gRPC's and protobuf's included, to standard error as
// "text" or "json". Call it before starting threads. Logging never waits for the log's
// reader: lines are queued, and dropped if it falls too far behind.
void SetUpLog(absl::string_view format, const std::string& level);

// Gives the reader a second to take what is queued. Call it before the process ends.
void FlushLog();

size_t DroppedLogLines();

enum class Severity { kInfo, kWarning, kError };

// One line of the log. Whatever its values hold, it stays one line.
class LogLine {
 public:
  LogLine(Severity severity, absl::string_view message);

  // An empty text is left out. No key may need quoting.
  LogLine& Text(const char* key, absl::string_view value);
  LogLine& Count(const char* key, size_t value);
  LogLine& Seconds(const char* key, double value);

  const std::string& text() const { return line_; }
  void Write() const;

 private:
  LogLine& Field(const char* key, absl::string_view encoded);

  Severity severity_;
  std::string line_;
};

}  // namespace graphfold::server
