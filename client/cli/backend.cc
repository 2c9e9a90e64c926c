#include "client/cli/backend.h"

#include "absl/strings/str_cat.h"
#include "client/cli/heap.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/threads.h"

namespace graphfold {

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
  return flags;
}

absl::StatusOr<Optimized> Backend::Optimize(const ModelBytes& model,
                                            const v1::OptimizeOptions& options,
                                            ProgressLine& progress) const {
  const auto on_progress = [&](const v1::Progress& step) {
    progress.Show(absl::StrCat("Pass ", step.passes_done() + 1, " of ", step.passes_total(), ": ",
                               step.pass_name()));
  };
  if (server_.target.empty()) {
    return graphfold::Optimize(model, options,
                               {.resources = {.parallel_for = RunOnNewThreads},
                                .on_progress = on_progress,
                                .discard = LeaveToExit});
  }
  GF_ASSIGN_OR_RETURN(const Client client, Connect());
  const auto transfer = [&](const char* verb) {
    return [&progress, verb](size_t done, size_t total) {
      progress.Show(absl::StrCat(verb, " ", done >> 20, " of ", total >> 20, " MiB"));
    };
  };
  progress.Show("Waiting for the server");
  return client.Optimize(model, options,
                         {transfer("Uploading"), on_progress, transfer("Downloading")});
}

absl::StatusOr<v1::ListPassesResponse> Backend::ListPasses() const {
  if (server_.target.empty()) return graphfold::ListPasses();
  GF_ASSIGN_OR_RETURN(const Client client, Connect());
  return client.ListPasses();
}

absl::StatusOr<Client> Backend::Connect() const {
  constexpr double kLongestTimeout = 1e6;
  if (!(timeout_seconds_ >= 0 && timeout_seconds_ <= kLongestTimeout)) {
    return InvalidArgument("--timeout takes from 0 to a million seconds");
  }
  ClientOptions options = server_;
  options.timeout = std::chrono::duration<double>(timeout_seconds_);
  if (!token_file_.empty()) {
    GF_ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ReadTokens(token_file_));
    options.token = tokens.front();
  }
  return Client::Create(std::move(options));
}

}  // namespace graphfold
