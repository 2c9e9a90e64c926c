#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "graphfold/v1/service.grpc.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "protos/transport/chunks.h"
#include "server/address.h"
#include "server/handlers.h"
#include "server/log.h"
#include "server/reloader.h"
#include "server/shared_state.h"

namespace graphfold::server {
namespace {

using Optimizer = v1::Optimizer;
using std::chrono::steady_clock;
using std::chrono::system_clock;

// Shutdown waits this long for the last bytes of finished calls. It needs a limit, because
// health watchers never hang up.
constexpr std::chrono::milliseconds kFlushTime(500);
constexpr size_t kFewestBufferedMessages = 12;

using UnaryMethods = Optimizer::WithRawCallbackMethod_OptimizeUnary<
    Optimizer::WithRawCallbackMethod_ListPasses<Optimizer::Service>>;
using AllMethods = Optimizer::WithRawCallbackMethod_Optimize<
    Optimizer::WithRawCallbackMethod_Inspect<Optimizer::WithRawCallbackMethod_Diff<
        Optimizer::WithRawCallbackMethod_Verify<UnaryMethods>>>>;

class Service : public AllMethods {
 public:
  explicit Service(SharedState& shared) : shared_(shared) {}

  StreamReactor* Optimize(grpc::CallbackServerContext* context) override {
    return HandleStream(shared_, Method::kOptimize, *context);
  }
  StreamReactor* Inspect(grpc::CallbackServerContext* context) override {
    return HandleStream(shared_, Method::kInspect, *context);
  }
  StreamReactor* Diff(grpc::CallbackServerContext* context) override {
    return HandleStream(shared_, Method::kDiff, *context);
  }
  StreamReactor* Verify(grpc::CallbackServerContext* context) override {
    return HandleStream(shared_, Method::kVerify, *context);
  }
  grpc::ServerUnaryReactor* OptimizeUnary(grpc::CallbackServerContext* context,
                                          const grpc::ByteBuffer* request,
                                          grpc::ByteBuffer* response) override {
    return HandleUnary(shared_, Method::kOptimizeUnary, *context, *request, *response);
  }
  grpc::ServerUnaryReactor* ListPasses(grpc::CallbackServerContext* context,
                                       const grpc::ByteBuffer* request,
                                       grpc::ByteBuffer* response) override {
    return HandleUnary(shared_, Method::kListPasses, *context, *request, *response);
  }

 private:
  SharedState& shared_;
};

bool IsOff(absl::string_view address) { return absl::EqualsIgnoreCase(address, "off"); }

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials(const ServerOptions& options,
                                                                     const Address& address,
                                                                     const Reloader& files) {
  if (files.certificates() != nullptr) return files.certificates();
  if (address.IsLoopback() || options.allow_plaintext) return grpc::InsecureServerCredentials();
  return InvalidArgument(
      address.ToString(),
      " is beyond loopback: give --tls-cert and --tls-key, or --allow-plaintext");
}

// Bounds what a connection can hold before any request is admitted.
void LimitTransport(const ServerOptions& options, grpc::ServerBuilder& builder) {
  const size_t largest_message = std::max(options.max_unary_size, kLargestChunk) + kChunkSize;
  builder.SetMaxReceiveMessageSize(static_cast<int>(largest_message));
  // gRPC reads ahead on every connection, and buffers a whole message before it looks at
  // its size. It slows callers down as it nears this quota, and cuts them off past it.
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(
      std::max(options.memory_limit / 4, kFewestBufferedMessages * largest_message)));
  // It also inflates a message without limit, and weights hardly compress.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 256);
  // Keepalive pings find callers that vanished. Callers may ping the server too.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  // Clients look up new replicas only when they reconnect. Calls in flight go on.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, 300'000);
}

// Sets the port of `address` to the one that was picked.
absl::StatusOr<std::unique_ptr<grpc::Server>> Listen(
    grpc::ServerBuilder& builder, Address& address,
    std::shared_ptr<grpc::ServerCredentials> credentials) {
  const std::string wanted = address.ToString();
  // With SO_REUSEPORT, a second server would share the port and report no error.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddListeningPort(wanted, std::move(credentials), &address.port);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    const char* cause = address.IsSocketFile()
                            ? "the path is too long or taken, or its folder cannot be written"
                            : "the port is in use, or the address is not this machine's";
    return absl::UnavailableError(absl::StrCat("cannot listen on ", wanted, ": ", cause));
  }
  server->GetHealthCheckService()->SetServingStatus(Optimizer::service_full_name(), true);
  return server;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options) {
  if (options.budget_base >= options.memory_limit) {
    return InvalidArgument("--memory-limit must exceed --budget-base, ", options.budget_base,
                           " bytes");
  }
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  std::unique_ptr<Server> server(new Server(std::make_unique<SharedState>(options)));
  GF_RETURN_IF_ERROR(server->reloader_->LoadAll());
  GF_RETURN_IF_ERROR(WithContext(server->ListenForCalls(), "--listen"));
  GF_RETURN_IF_ERROR(WithContext(server->ListenForMetrics(), "--metrics-listen"));
  GF_RETURN_IF_ERROR(WithContext(server->ListenForProbes(), "--health-listen"));
  // This comes last, so that whoever waits for this line has seen the others.
  LogLine(Severity::kInfo, "listening on " + server->address()).Write();
  return server;
}

Server::Server(std::unique_ptr<SharedState> shared)
    : shared_(std::move(shared)),
      reloader_(std::make_unique<Reloader>(*shared_)),
      service_(std::make_unique<Service>(*shared_)) {}

Server::~Server() {
  if (calls_) calls_->Shutdown(system_clock::now());
  if (probes_) probes_->Shutdown(system_clock::now());
}

absl::Status Server::ListenForCalls() {
  const ServerOptions& options = shared_->options;
  GF_ASSIGN_OR_RETURN(Address address, Address::ParseOrSocketFile(options.listen));
  GF_ASSIGN_OR_RETURN(auto credentials, Credentials(options, address, *reloader_));
  grpc::ServerBuilder builder;
  LimitTransport(options, builder);
  builder.RegisterService(service_.get());
  GF_ASSIGN_OR_RETURN(calls_, Listen(builder, address, std::move(credentials)));
  address_ = address.ToString();
  return absl::OkStatus();
}

absl::Status Server::ListenForMetrics() {
  if (IsOff(shared_->options.metrics_listen)) return absl::OkStatus();
  GF_ASSIGN_OR_RETURN(Address address, Address::Parse(shared_->options.metrics_listen));
  GF_ASSIGN_OR_RETURN(address.port, shared_->metrics.Listen(address.ToString()));
  LogLine(Severity::kInfo, "metrics on " + address.ToString()).Write();
  return absl::OkStatus();
}

absl::Status Server::ListenForProbes() {
  if (IsOff(shared_->options.health_listen)) return absl::OkStatus();
  GF_ASSIGN_OR_RETURN(Address address, Address::Parse(shared_->options.health_listen));
  grpc::ServerBuilder builder;
  LimitTransport(shared_->options, builder);
  GF_ASSIGN_OR_RETURN(probes_, Listen(builder, address, grpc::InsecureServerCredentials()));
  LogLine(Severity::kInfo, "health on " + address.ToString()).Write();
  return absl::OkStatus();
}

void Server::Maintain() {
  const auto now = steady_clock::now();
  if (now >= credentials_loaded_ + std::chrono::seconds(shared_->options.reload_seconds)) {
    credentials_loaded_ = now;
    reloader_->ReloadCredentials();
  }
  shared_->uploads.DropStaleSpare();
}

void Server::Reload() { reloader_->ReloadAll(); }

bool Server::idle() const { return shared_->admission.load().requests == 0; }

void Server::Drain() {
  calls_->GetHealthCheckService()->Shutdown();
  if (probes_) probes_->GetHealthCheckService()->Shutdown();
  Admission& admission = shared_->admission;
  admission.Close();
  LogLine(Severity::kInfo, "draining").Count("requests", admission.load().requests).Write();
  const std::chrono::duration<double> grace(shared_->options.grace_seconds);
  if (!admission.WaitUntilEmpty(steady_clock::now() +
                                std::chrono::ceil<steady_clock::duration>(grace))) {
    LogLine(Severity::kWarning, "the grace period is over")
        .Count("requests_cancelled", admission.load().requests)
        .Write();
  }
  calls_->Shutdown(system_clock::now() + kFlushTime);
}

}  // namespace graphfold::server
