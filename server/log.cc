#include "server/log.h"

#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/wrappers.pb.h>
#include <grpc/support/log.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "passes/base/text.h"
#include "server/log_queue.h"

namespace graphfold::server {
namespace {

constexpr char kTextPattern[] = "%Y-%m-%dT%H:%M:%S.%eZ %l %v";
constexpr char kJsonPattern[] = R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})";

// This holds the lines of about four thousand requests.
constexpr size_t kQueueBytes = size_t{1} << 20;
constexpr std::chrono::seconds kWaitAtExit{1};
constexpr std::chrono::milliseconds kWaitBeforeAbort{100};

bool as_json = false;

std::unique_ptr<spdlog::formatter> NewFormatter() {
  return std::make_unique<spdlog::pattern_formatter>(as_json ? kJsonPattern : kTextPattern,
                                                     spdlog::pattern_time_type::utc);
}

std::string Formatted(const spdlog::details::log_msg& message, spdlog::formatter& formatter) {
  spdlog::memory_buf_t buffer;
  formatter.format(message, buffer);
  return {buffer.data(), buffer.size()};
}

// It is written at any log level.
std::string DropNotice(size_t count) {
  LogLine line(Severity::kWarning, "dropped log lines");
  line.Count("lines", count);
  return Formatted({"", spdlog::level::warn, line.text()}, *NewFormatter());
}

LogQueue& Queue() {
  static LogQueue& queue = *new LogQueue(STDERR_FILENO, kQueueBytes, DropNotice);
  return queue;
}

class QueueSink : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    Queue().Push(Formatted(message, *formatter_));
  }
  void flush_() override {}
};

std::string JsonString(absl::string_view text) {
  google::protobuf::StringValue value;
  value.set_value(IsUtf8(text) ? std::string(text) : absl::CEscape(text));
  std::string json;
  google::protobuf::util::MessageToJsonString(value, &json);
  return json;
}

bool IsBareWord(absl::string_view text) {
  return std::ranges::all_of(text, [](char letter) {
    return absl::ascii_isgraph(letter) && letter != '"' && letter != '=';
  });
}

void LogFromGrpc(gpr_log_func_args* entry) {
  LogLine(entry->severity == GPR_LOG_SEVERITY_ERROR ? Severity::kWarning : Severity::kInfo, "grpc")
      .Text("detail", entry->message)
      .Write();
  // A failed assertion is logged as an error, just before gRPC aborts.
  if (entry->severity == GPR_LOG_SEVERITY_ERROR) Queue().FlushUnlessStalled(kWaitBeforeAbort);
}

void LogFromProtobuf(google::protobuf::LogLevel level, const char* /*file*/, int /*line*/,
                     const std::string& message) {
  // Lesser messages are about a caller's input, which the request's own line reports.
  if (level != google::protobuf::LOGLEVEL_FATAL) return;
  LogLine(Severity::kError, "protobuf").Text("detail", message).Write();
  Queue().FlushUnlessStalled(kWaitBeforeAbort);
}

}  // namespace

void SetUpLog(absl::string_view format, const std::string& level) {
  as_json = format == "json";
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("graphfold", std::make_shared<QueueSink>()));
  spdlog::set_formatter(NewFormatter());
  spdlog::set_level(spdlog::level::from_str(level));
  gpr_set_log_function(LogFromGrpc);
  google::protobuf::SetLogHandler(LogFromProtobuf);
}

void FlushLog() { Queue().Flush(kWaitAtExit); }

size_t DroppedLogLines() { return Queue().dropped(); }

LogLine::LogLine(Severity severity, absl::string_view message)
    : severity_(severity),
      line_(as_json ? "\"message\":" + JsonString(message)
                    : absl::StrReplaceAll(message, {{"\n", "\\n"}})) {}

LogLine& LogLine::Text(const char* key, absl::string_view value) {
  if (value.empty()) return *this;
  return !as_json && IsBareWord(value) ? Field(key, value) : Field(key, JsonString(value));
}

LogLine& LogLine::Count(const char* key, size_t value) { return Field(key, absl::StrCat(value)); }

LogLine& LogLine::Seconds(const char* key, double value) {
  return Field(key, absl::StrFormat("%.4f", value));
}

LogLine& LogLine::Field(const char* key, absl::string_view encoded) {
  absl::StrAppend(&line_, as_json ? ",\"" : " ", key, as_json ? "\":" : "=", encoded);
  return *this;
}

void LogLine::Write() const {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::info, spdlog::level::warn,
                                                   spdlog::level::err};
  spdlog::default_logger_raw()->log(kLevels[static_cast<int>(severity_)],
                                    spdlog::string_view_t(line_));
}

}  // namespace graphfold::server
