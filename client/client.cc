#include "client/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <thread>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/blocking_call.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "protos/transport/chunks.h"

namespace graphfold {
namespace {

using Clock = std::chrono::system_clock;
using Seconds = std::chrono::duration<double>;

// The health check steers calls away from a replica that is draining.
constexpr char kServiceConfig[] =
    R"({"loadBalancingConfig":[{"round_robin":{}}],"healthCheckConfig":{"serviceName":""}})";
constexpr unsigned kReloadSeconds = 30;
// Each wait is twice the last, which makes about three seconds in all.
constexpr int kOutageRetries = 7;
constexpr Seconds kFirstOutageWait(0.025);

grpc::ChannelArguments ChannelArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetServiceConfigJSON(kServiceConfig);
  // gRPC's own retries give up on a call that has sent more than 256 KiB.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 250);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  // Notices a replica that vanished while it worked.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Each Client has its own connections, so that its large transfers delay no other.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A report grows with the graph.
  arguments.SetMaxReceiveMessageSize(-1);
  return arguments;
}

Clock::time_point After(Seconds wait) {
  return Clock::now() + std::chrono::ceil<Clock::duration>(wait);
}

// Runs `attempt` on new calls until one succeeds or trying again is of no use.
// `attempt` reads to the end, and fails only if the server breaks the protocol.
absl::Status Retry(const ClientOptions& options, const std::shared_ptr<grpc::Channel>& channel,
                   absl::string_view method,
                   const std::function<absl::Status(BlockingCall&)>& attempt) {
  const auto deadline =
      options.timeout > Seconds(0) ? After(options.timeout) : Clock::time_point::max();
  const auto last_try_for_room = After(options.wait_for_room);
  absl::InsecureBitGen random;
  int outages = 0;
  absl::Status last_outage;
  while (true) {
    BlockingCall call(channel, absl::StrCat("/graphfold.v1.Optimizer/", method), options.token,
                      options.tags, deadline);
    GF_RETURN_IF_ERROR(WithContext(attempt(call), "a bad answer from the server"));
    absl::Status status = call.Finish();
    Seconds wait = kFirstOutageWait * (1 << outages);
    // We never cancel, so a cancellation is a server that stopped as the call arrived.
    if (absl::IsUnavailable(status) || absl::IsCancelled(status)) {
      status = WithContext(status, "cannot reach " + Quoted(options.target));
      if (outages == kOutageRetries) return status;
      ++outages;
      last_outage = status;
    } else if (const auto asked = call.RetryAfter(); asked && Clock::now() < last_try_for_room) {
      wait = *asked;
      outages = 0;
    } else if (absl::IsDeadlineExceeded(status) && outages > 0) {
      // The deadline may pass in the middle of a handshake that would have failed like the last.
      return absl::DeadlineExceededError(
          absl::StrCat(status.message(), "; the try before: ", last_outage.message()));
    } else {
      return status;
    }
    // Callers that were refused together should not come back together.
    const auto next_try = After(wait * absl::Uniform(random, 1.0, 1.25));
    if (next_try >= deadline) return status;
    std::this_thread::sleep_until(next_try);
  }
}

template <typename Request>
void Upload(BlockingCall& call, const Request& header, const ModelRopes& model,
            const Client::Observers& observers) {
  if (!call.Write(ToByteBuffer(header)) || !call.AwaitInitialMetadata()) return;
  const size_t total = model.size();
  for (ChunkWriter chunks(model, Request::kChunkFieldNumber); !chunks.done();) {
    if (!call.Write(chunks.Next())) return;
    if (observers.on_upload) observers.on_upload(chunks.written(), total);
  }
  call.CloseWrites();
}

// Fills in the header of a call on two models, and returns the parts to upload.
ModelRopes PackPair(const ModelBytes& before, const ModelBytes& after, const auto& options,
                    auto& header) {
  ModelRopes both = AsRopes(before);
  const ModelRopes second = AsRopes(after);
  *header.mutable_before() = HeaderOf(both);
  *header.mutable_after() = HeaderOf(second);
  *header.mutable_options() = options;
  both.parts.insert(both.parts.end(), second.parts.begin(), second.parts.end());
  return both;
}

// Reads to the end of a call that answers with one message.
absl::Status ReadResponse(BlockingCall& call, google::protobuf::MessageLite& response) {
  for (grpc::ByteBuffer message; call.Read(message);) {
    GF_RETURN_IF_ERROR(FromByteBuffer(message, response));
  }
  return absl::OkStatus();
}

// Makes a call that uploads `model`, and gets one result back.
template <typename Request, typename Response, typename Result>
absl::StatusOr<Result> Ask(const ClientOptions& options,
                           const std::shared_ptr<grpc::Channel>& channel, absl::string_view method,
                           const Request& header, const ModelRopes& model,
                           const Client::Observers& observers, Result* (Response::*release)()) {
  Response response;
  GF_RETURN_IF_ERROR(Retry(options, channel, method, [&](BlockingCall& call) {
    Upload(call, header, model, observers);
    return ReadResponse(call, response);
  }));
  const std::unique_ptr<Result> result((response.*release)());
  if (result == nullptr) return absl::DataLossError("the server sent no result");
  return std::move(*result);
}

// The result stays in the buffers that gRPC read it into.
class Download {
 public:
  absl::Status ReadFrom(BlockingCall& call, const Client::Observers& observers) {
    chunks_.reset();
    pieces_.clear();
    for (grpc::ByteBuffer message; call.Read(message);) {
      if (chunks_) {
        GF_RETURN_IF_ERROR(chunks_->Add<v1::OptimizeResponse>(message));
        if (observers.on_download) observers.on_download(chunks_->received(), chunks_->size());
        continue;
      }
      v1::OptimizeResponse response;
      GF_RETURN_IF_ERROR(FromByteBuffer(message, response));
      if (response.has_progress() && observers.on_pass) observers.on_pass(response.progress());
      if (!response.has_result()) continue;
      result_ = std::move(*response.mutable_result());
      chunks_.emplace(DeclaredSize(result_.model()), v1::OptimizeResponse::kChunkFieldNumber,
                      [this](size_t, const SharedBytes& piece) { pieces_.push_back(piece); });
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Optimized> Finish() && {
    if (!chunks_) return absl::DataLossError("the server sent no result");
    if (const absl::Status status = chunks_->CheckComplete(); !status.ok()) {
      return absl::DataLossError(status.message());
    }
    return Optimized{SplitIntoParts(result_.model(), std::move(pieces_)),
                     std::move(*result_.mutable_report())};
  }

 private:
  v1::OptimizeResponse::Result result_;
  std::optional<ChunkReader> chunks_;
  std::deque<SharedBytes> pieces_;
};

}  // namespace

absl::StatusOr<Client> Client::Create(ClientOptions options) {
  absl::StripAsciiWhitespace(&options.target);
  if (options.target.empty()) return InvalidArgument("the server's address is empty");
  if (absl::StartsWithIgnoreCase(options.target, "http://") ||
      absl::StartsWithIgnoreCase(options.target, "https://")) {
    return InvalidArgument("the server's address is HOST:PORT, not the URL ",
                           Quoted(options.target));
  }
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return InvalidArgument("a token is printable ASCII without spaces");
  }
  GF_RETURN_IF_ERROR(options.tags.Check());
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (options.tls || !options.tls_files.empty()) {
    grpc::experimental::TlsChannelCredentialsOptions tls;
    GF_RETURN_IF_ERROR(WatchTlsFiles(options.tls_files, kReloadSeconds, tls));
    credentials = grpc::experimental::TlsCredentials(tls);
  }
  auto channel = grpc::CreateCustomChannel(options.target, credentials, ChannelArguments());
  return Client(std::move(options), std::move(channel));
}

absl::StatusOr<Client> Client::WithTags(CallTags tags) const {
  GF_RETURN_IF_ERROR(tags.Check());
  Client tagged = *this;
  tagged.options_.tags = std::move(tags);
  return tagged;
}

Client::Client(ClientOptions options, std::shared_ptr<grpc::Channel> channel)
    : options_(std::move(options)), channel_(std::move(channel)) {}

absl::StatusOr<Optimized> Client::Optimize(const ModelBytes& model,
                                           const v1::OptimizeOptions& options,
                                           const Observers& observers) const {
  const ModelRopes ropes = AsRopes(model);
  v1::OptimizeRequest request;
  *request.mutable_header()->mutable_model() = HeaderOf(ropes);
  *request.mutable_header()->mutable_options() = options;
  Download download;
  GF_RETURN_IF_ERROR(Retry(options_, channel_, "Optimize", [&](BlockingCall& call) {
    Upload(call, request, ropes, observers);
    return download.ReadFrom(call, observers);
  }));
  GF_ASSIGN_OR_RETURN(Optimized result, std::move(download).Finish());
  // An older server ignores the option.
  if (options.verify() && !result.report.has_verification())
    return absl::UnimplementedError("the server is too old to verify");
  return result;
}

absl::StatusOr<v1::Inspection> Client::Inspect(const ModelBytes& model,
                                               const v1::InspectOptions& options,
                                               const Observers& observers) const {
  const ModelRopes ropes = AsRopes(model);
  v1::InspectRequest request;
  *request.mutable_header()->mutable_model() = HeaderOf(ropes);
  *request.mutable_header()->mutable_options() = options;
  return Ask(options_, channel_, "Inspect", request, ropes, observers,
             &v1::InspectResponse::release_inspection);
}

absl::StatusOr<v1::Comparison> Client::Diff(const ModelBytes& before, const ModelBytes& after,
                                            const v1::DiffOptions& options,
                                            const Observers& observers) const {
  v1::DiffRequest request;
  const ModelRopes both = PackPair(before, after, options, *request.mutable_header());
  return Ask(options_, channel_, "Diff", request, both, observers,
             &v1::DiffResponse::release_comparison);
}

absl::StatusOr<v1::Verification> Client::Verify(const ModelBytes& before, const ModelBytes& after,
                                                const v1::VerifyOptions& options,
                                                const Observers& observers) const {
  v1::VerifyRequest request;
  const ModelRopes both = PackPair(before, after, options, *request.mutable_header());
  return Ask(options_, channel_, "Verify", request, both, observers,
             &v1::VerifyResponse::release_verification);
}

absl::StatusOr<v1::ListPassesResponse> Client::ListPasses() const {
  v1::ListPassesResponse response;
  GF_RETURN_IF_ERROR(Retry(options_, channel_, "ListPasses", [&](BlockingCall& call) {
    if (call.Write(ToByteBuffer(v1::ListPassesRequest()))) call.CloseWrites();
    return ReadResponse(call, response);
  }));
  return response;
}

}  // namespace graphfold
