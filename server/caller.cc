#include "server/caller.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_context.h>

#include <utility>

#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "passes/base/status_macros.h"
#include "protos/transport/call_tags.h"
#include "protos/transport/metadata.h"

namespace graphfold::server {
namespace {

absl::string_view View(grpc::string_ref text) { return {text.data(), text.size()}; }

}  // namespace

absl::string_view Header(const grpc::CallbackServerContext& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  return found == context.client_metadata().end() ? absl::string_view() : View(found->second);
}

std::string RequestId(const grpc::CallbackServerContext& context) {
  const absl::string_view offered = Header(context, kRequestIdKey);
  if (IsRequestId(offered)) return std::string(offered);
  thread_local absl::InsecureBitGen random;
  return absl::StrFormat("%016x", absl::Uniform<uint64_t>(random));
}

std::string CallerOfConnection(const grpc::CallbackServerContext& context) {
  if (const auto connection = context.auth_context(); connection != nullptr) {
    for (const char* property : {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME,
                                 GRPC_X509_SUBJECT_PROPERTY_NAME}) {
      for (const grpc::string_ref& name : connection->FindPropertyValues(property)) {
        if (!name.empty()) return absl::StrCat("cert:", View(name));
      }
    }
  }
  const std::string peer = context.peer();
  return absl::StartsWith(peer, "ipv") ? peer.substr(0, peer.rfind(':')) : peer;
}

absl::StatusOr<std::map<std::string, std::string>> LabelsOf(
    const grpc::CallbackServerContext& context) {
  CallTags tags;
  const auto [first, last] = context.client_metadata().equal_range(kLabelKey);
  for (auto label = first; label != last; ++label) {
    GF_RETURN_IF_ERROR(tags.AddLabel(View(label->second)));
  }
  GF_RETURN_IF_ERROR(tags.Check());
  return std::move(tags.labels);
}

}  // namespace graphfold::server
