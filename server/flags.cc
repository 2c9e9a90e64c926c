#include "server/flags.h"

#include <CLI/CLI.hpp>
#include <string>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "passes/base/version.h"
#include "passes/kernels/scale.h"
#include "server/process_limits.h"

namespace graphfold::server {
namespace {

constexpr int kWrongUsage = 2;
constexpr char kFooter[] = R"(A SIZE is bytes, or has a unit: 512MiB, 8Gi, 2GB.
Each flag can come from the environment: --memory-limit is GRAPHFOLD_SERVER_MEMORY_LIMIT.
The defaults of --workers and --memory-limit follow the CPU affinity and the cgroup.
SIGHUP reloads the pipelines, the tokens and the certificates.)";

// Adds flags under one heading of --help.
class Group {
 public:
  Group(CLI::App& app, const char* heading) : app_(app), heading_(heading) {}

  void Text(const char* name, const char* type, std::string& value, const char* help) {
    // An unset shell variable must not turn TLS or tokens off.
    Add(name, type, value, help)->check([](const std::string& text) {
      return text.empty() ? "the value is empty" : "";
    });
  }
  void Choice(const char* name, const std::vector<std::string>& choices, std::string& value,
              const char* help) {
    Add(name, absl::StrJoin(choices, "|"), value, help)
        ->transform(CLI::IsMember(choices, CLI::ignore_case).description(""));
  }
  template <typename T>
  void Number(const char* name, T& value, std::type_identity_t<T> least,
              std::type_identity_t<T> most, const char* help) {
    Add(name, "N", value, help)->check(CLI::Range(least, most).description(""));
  }
  void Seconds(const char* name, double& value, double least, const char* help) {
    // CLI::Range lets NaN through.
    Add(name, "SECONDS", value, help)->check([least](const std::string& text) {
      double seconds = 0;
      const bool fits = absl::SimpleAtod(text, &seconds) && seconds >= least && seconds <= 1e6;
      return fits ? "" : absl::StrCat("takes from ", least, " to a million seconds");
    });
  }
  void Size(const char* name, size_t& value, size_t most, const char* help) {
    Add(name, "SIZE", value, help)
        ->default_str(absl::StrCat(value >> 20, "MiB"))
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
        ->check(CLI::Range(size_t{1}, most).description(""));
  }
  void Switch(const char* name, bool& value, const char* help) {
    File(app_.add_flag(name, value, help));
  }

 private:
  template <typename T>
  CLI::Option* Add(const char* name, const std::string& type, T& value, const char* help) {
    return File(app_.add_option(name, value, help)->type_name(type)->capture_default_str());
  }

  CLI::Option* File(CLI::Option* option) {
    const std::string name = absl::StrReplaceAll(option->get_single_name(), {{"-", "_"}});
    return option->group(heading_)->envname("GRAPHFOLD_SERVER_" + absl::AsciiStrToUpper(name));
  }

  CLI::App& app_;
  const char* heading_;
};

void AddAddresses(Group flags, ServerOptions& options) {
  flags.Text("--listen", "HOST:PORT", options.listen,
             "gRPC; port 0 picks a free one, and unix:PATH opens none");
  flags.Text("--metrics-listen", "HOST:PORT", options.metrics_listen,
             "Prometheus metrics over plain HTTP, or 'off'");
  flags.Text("--health-listen", "HOST:PORT", options.health_listen,
             "gRPC health without TLS, for probes, or 'off'");
}

void AddCapacity(Group flags, ServerOptions& options) {
  constexpr size_t kPebibyte = size_t{1} << 50;
  flags.Number("--workers", options.workers, 1, 1024, "Pipelines that run at a time");
  flags.Number("--queue-size", options.queue_size, 0, 100'000,
               "Requests admitted beyond one for each worker");
  flags.Size("--memory-limit", options.memory_limit, kPebibyte,
             "What all requests together may reserve");
  flags.Number("--budget-factor", options.budget_factor, 1, 1000,
               "A request reserves this many times its model's size...");
  flags.Size("--budget-base", options.budget_base, kPebibyte, "...plus this much");
  flags.Size("--budget-runtime", options.budget_runtime, kPebibyte,
             "...and this much if it brings samples, verifies or calibrates");
  flags.Size("--max-model-size", options.max_model_size, kPebibyte, "All parts together");
  flags.Size("--max-unary-size", options.max_unary_size, size_t{64} << 20,
             "An OptimizeUnary request");
}

void AddLimits(Group flags, ServerOptions& options) {
  Limits& limits = options.limits;
  flags.Number("--max-nodes", limits.max_nodes, 1, 1'000'000'000, "In a model as it arrives");
  flags.Number("--max-nesting", limits.max_nesting, 1, 1000,
               "Of text protos, function calls and named pipelines");
  flags.Number("--max-inlined-nodes", limits.max_inlined_nodes, 0, 1'000'000'000,
               "Nodes that inlining functions may add");
  flags.Number("--max-passes", limits.max_passes, 1, 100'000, "In a pipeline");
  flags.Seconds("--stall-seconds", options.stall_seconds, 0.01,
                "For a caller to send or take the next MiB");
  flags.Seconds("--work-seconds", options.work_seconds, 0.001, "For one pipeline");
  flags.Seconds("--grace-seconds", options.grace_seconds, 0, "For calls in flight after SIGTERM");
}

void AddSecurity(Group flags, ServerOptions& options) {
  flags.Text("--tls-cert", "FILE", options.tls.certificate, "The server's PEM certificate chain");
  flags.Text("--tls-key", "FILE", options.tls.key, "Its PEM key");
  flags.Text("--tls-client-ca", "FILE", options.tls.ca,
             "Require client certificates signed by these CAs");
  flags.Text("--token-file", "FILE", options.token_file,
             "Require one of these bearer tokens; a line is TOKEN [name=NAME]");
  flags.Number("--reload-seconds", options.reload_seconds, 1, 86'400,
               "How often those files are read again");
  flags.Switch("--allow-plaintext", options.allow_plaintext, "Serve beyond loopback without TLS");
}

void AddOthers(Group flags, ServerOptions& options) {
  flags.Text("--pipelines", "FILE", options.pipelines_file, "Named pipelines, as a text proto");
  flags.Switch("--stop-with-stdin", options.stop_with_stdin,
               "Stop when the pipe on standard input is closed");
  flags.Choice("--log-format", {"text", "json"}, options.log_format, "Of the log, on stderr");
  flags.Choice("--log-level", {"info", "warning", "error"}, options.log_level,
               "Above info, successful requests are not logged");
}

}  // namespace

std::optional<int> ParseFlags(int argc, const char* const* argv, ServerOptions& options) {
  const ProcessLimits limits = ReadProcessLimits();
  options.workers = limits.cores;
  if (limits.memory_bytes) options.memory_limit = MemoryLimitWithin(*limits.memory_bytes);

  CLI::App app("Optimizes TensorFlow models for gRPC callers.", "graphfold-server");
  app.footer(kFooter)->get_formatter()->column_width(40);
  app.set_version_flag("--version",
                       absl::StrCat("graphfold-server ", Version(), " (", SimdTarget(), ")"));
  AddOthers({app, "Options"}, options);
  AddAddresses({app, "Addresses"}, options);
  AddCapacity({app, "Capacity"}, options);
  AddLimits({app, "Limits on one request"}, options);
  AddSecurity({app, "Security"}, options);
  // A file of variables may have CRLF line ends. The last transform to be added runs first.
  for (CLI::Option* option : app.get_options()) {
    option->transform(
        [](const std::string& text) { return std::string(absl::StripAsciiWhitespace(text)); });
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  return std::nullopt;
}

}  // namespace graphfold::server
