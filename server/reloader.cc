#include "server/reloader.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/pipeline/pipeline_file.h"
#include "server/log.h"

namespace graphfold::server {
namespace {

constexpr ConfigFile kAllFiles[] = {ConfigFile::kPipelines, ConfigFile::kTokens,
                                    ConfigFile::kCertificates};

const char* NameOf(ConfigFile file) { return kConfigFileNames[static_cast<int>(file)]; }

}  // namespace

Reloader::Reloader(SharedState& shared) : shared_(shared) {
  const TlsFiles& tls = shared.options.tls;
  if (!tls.empty()) certificates_ = std::make_shared<Certificates>(tls);
}

absl::Status Reloader::LoadAll() {
  if (certificates_ != nullptr && shared_.options.tls.certificate.empty()) {
    return InvalidArgument("TLS needs --tls-cert and --tls-key");
  }
  for (const ConfigFile file : kAllFiles) {
    if (IsInUse(file)) GF_RETURN_IF_ERROR(Load(file));
  }
  return absl::OkStatus();
}

void Reloader::ReloadAll() {
  for (const ConfigFile file : kAllFiles) {
    const bool is_reloaded = Reload(file);
    if (is_reloaded) LogLine(Severity::kInfo, absl::StrCat("reloaded the ", NameOf(file))).Write();
  }
}

void Reloader::ReloadCredentials() {
  Reload(ConfigFile::kTokens);
  Reload(ConfigFile::kCertificates);
}

bool Reloader::Reload(ConfigFile file) {
  if (!IsInUse(file)) return false;
  const absl::Status status = Load(file);
  shared_.metrics.CountReload(file, status.ok());
  if (status.ok()) return true;
  LogLine(Severity::kError, absl::StrCat("keeping the old ", NameOf(file)))
      .Text("error", status.message())
      .Write();
  return false;
}

bool Reloader::IsInUse(ConfigFile file) const {
  if (file == ConfigFile::kPipelines) return !shared_.options.pipelines_file.empty();
  if (file == ConfigFile::kTokens) return !shared_.options.token_file.empty();
  return certificates_ != nullptr;
}

absl::Status Reloader::Load(ConfigFile file) {
  if (file == ConfigFile::kPipelines) return LoadPipelines();
  if (file == ConfigFile::kTokens) return LoadTokens();
  return certificates_->Load();
}

absl::Status Reloader::LoadPipelines() {
  Environment environment{.resources = {.limits = shared_.options.limits}};
  GF_RETURN_IF_ERROR(LoadPipelineFile(shared_.options.pipelines_file, environment));
  shared_.pipelines.Replace(std::move(environment.pipelines));
  return absl::OkStatus();
}

absl::Status Reloader::LoadTokens() {
  GF_ASSIGN_OR_RETURN(const std::vector<NamedToken> tokens,
                      ReadNamedTokens(shared_.options.token_file));
  for (const NamedToken& token : tokens) shared_.metrics.AddCaller(token.name);
  shared_.tokens.Replace(tokens);
  return absl::OkStatus();
}

}  // namespace graphfold::server
