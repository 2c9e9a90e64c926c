#include "client/cli/backend.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/heap.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/threads.h"
#include "passes/pipeline/diff.h"
#include "passes/pipeline/inspect.h"
#include "passes/pipeline/pipeline_file.h"
#include "passes/pipeline/verify.h"

namespace graphfold {
namespace {

Client::Observers ShownOn(ProgressLine& progress) {
  const auto transfer = [&](const char* verb) {
    return [&progress, verb](size_t done, size_t total) {
      progress.Show(absl::StrCat(verb, " ", done >> 20, " of ", total >> 20, " MiB"));
    };
  };
  const auto on_pass = [&progress](const v1::Progress& step) {
    progress.Show(absl::StrCat("Pass ", step.passes_done() + 1, " of ", step.passes_total(), ": ",
                               step.pass_name()));
  };
  return {transfer("Uploading"), on_pass, transfer("Downloading")};
}

// Tracing tools hand their context to a child process in this variable. A malformed one is
// ignored, as the standard asks.
std::string InheritedTraceparent() {
  const std::string value(
      absl::StripAsciiWhitespace(absl::NullSafeStringView(std::getenv("TRACEPARENT"))));
  return TraceIdOf(value).empty() ? "" : value;
}

}  // namespace

std::vector<Flag> Backend::WithFlags(std::vector<Flag> flags) {
  flags.push_back({"--server", "HOST:PORT", &server_.target, "Have this server do the work"});
  const Flag connection[] = {
      {"--timeout", "SECONDS", &timeout_seconds_, "Give up on the server after this long"},
      {"--tls", "", &server_.tls, "Use TLS, and trust the system's CAs"},
      {"--tls-ca", "FILE", &server_.tls_files.ca, "Use TLS, and trust these CAs"},
      {"--tls-cert", "FILE", &server_.tls_files.certificate, "Show the server this certificate"},
      {"--tls-key", "FILE", &server_.tls_files.key, "The key of that certificate"},
      {"--token-file", "FILE", &token_file_, "Send the first bearer token in this file"},
  };
  for (Flag flag : connection) {
    flag.needs = "--server";
    flags.push_back(flag);
  }
  flags.push_back({"--request-id", "ID", &set_request_id_,
                   "Names the call in the report and in a server's log"});
  flags.push_back({"--label", "KEY=VALUE", &add_label_, "Text for a server's log; may repeat"});
  return flags;
}

absl::Status Backend::SetRequestId(const std::string& id) {
  server_.tags.request_id = std::string(absl::StripAsciiWhitespace(id));
  return server_.tags.Check();
}

absl::Status Backend::AddLabel(const std::string& assignment) {
  GF_RETURN_IF_ERROR(server_.tags.AddLabel(assignment));
  return server_.tags.Check();
}

std::vector<Flag> Backend::WithPipelineFlags(std::vector<Flag> flags) {
  flags = WithFlags(std::move(flags));
  flags.push_back({.names = "--pipelines",
                   .value_name = "FILE",
                   .target = &pipelines_file_,
                   .help = "Named pipelines, as a text proto; a server has its own",
                   .excludes = "--server"});
  return flags;
}

absl::StatusOr<Optimized> Backend::Optimize(const ModelBytes& model,
                                            const v1::OptimizeOptions& options,
                                            ProgressLine& progress) const {
  const Client::Observers observers = ShownOn(progress);
  if (server_.target.empty()) {
    GF_ASSIGN_OR_RETURN(Environment environment, LocalEnvironment());
    environment.on_progress = observers.on_pass;
    GF_ASSIGN_OR_RETURN(Optimized result, graphfold::Optimize(model, options, environment));
    result.report.set_request_id(server_.tags.request_id);
    return result;
  }
  GF_ASSIGN_OR_RETURN(const Client client, Connect());
  progress.Show("Waiting for the server");
  return client.Optimize(model, options, observers);
}

absl::StatusOr<v1::Inspection> Backend::Inspect(const ModelBytes& model,
                                                const v1::InspectOptions& options) const {
  if (server_.target.empty()) return graphfold::Inspect(model, options);
  GF_ASSIGN_OR_RETURN(const Client client, Connect());
  ProgressLine progress(true);
  return client.Inspect(model, options, ShownOn(progress));
}

absl::StatusOr<v1::Comparison> Backend::Diff(const ModelBytes& before, const ModelBytes& after,
                                             const v1::DiffOptions& options,
                                             bool shows_progress) const {
  if (server_.target.empty()) return graphfold::Diff(before, after, options);
  GF_ASSIGN_OR_RETURN(const Client client, Connect());
  ProgressLine progress(shows_progress);
  return client.Diff(before, after, options, ShownOn(progress));
}

absl::StatusOr<v1::Verification> Backend::Verify(const ModelBytes& before, const ModelBytes& after,
                                                 const v1::VerifyOptions& options,
                                                 bool shows_progress) const {
  if (server_.target.empty())
    return VerifyModels(before, after, options, {.parallel_for = RunOnNewThreads});
  GF_ASSIGN_OR_RETURN(const Client client, Connect());
  ProgressLine progress(shows_progress);
  return client.Verify(before, after, options, ShownOn(progress));
}

absl::StatusOr<v1::ListPassesResponse> Backend::ListPasses() const {
  if (server_.target.empty()) {
    GF_ASSIGN_OR_RETURN(const Environment environment, LocalEnvironment());
    return graphfold::ListPasses(environment);
  }
  GF_ASSIGN_OR_RETURN(const Client client, Connect());
  return client.ListPasses();
}

absl::StatusOr<Environment> Backend::LocalEnvironment() const {
  Environment environment{.resources = {.parallel_for = RunOnNewThreads}, .discard = LeaveToExit};
  if (!pipelines_file_.empty()) GF_RETURN_IF_ERROR(LoadPipelineFile(pipelines_file_, environment));
  return environment;
}

absl::StatusOr<Client> Backend::Connect() const {
  constexpr double kLongestTimeout = 1e6;
  if (!(timeout_seconds_ >= 0 && timeout_seconds_ <= kLongestTimeout)) {
    return InvalidArgument("--timeout takes from 0 to a million seconds");
  }
  ClientOptions options = server_;
  options.timeout = std::chrono::duration<double>(timeout_seconds_);
  options.tags.traceparent = InheritedTraceparent();
  if (!token_file_.empty()) {
    GF_ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ReadTokens(token_file_));
    options.token = tokens.front();
  }
  return Client::Create(std::move(options));
}

}  // namespace graphfold
