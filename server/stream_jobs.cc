#include "server/stream_jobs.h"

#include <utility>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/pipeline/diff.h"
#include "passes/pipeline/inspect.h"
#include "passes/pipeline/report/report_page.h"
#include "passes/pipeline/report/text.h"
#include "passes/pipeline/verify.h"
#include "protos/transport/chunks.h"

namespace graphfold::server {
namespace {

using OptimizeHeader = v1::OptimizeRequest::Header;

// A page lists every node, and travels in one message.
constexpr size_t kMostNodesOnPage = 50'000;

template <typename Request>
absl::StatusOr<typename Request::Header> ReadHeader(grpc::ByteBuffer& message) {
  // The stream reads the chunks of every method as those of Optimize.
  static_assert(int{Request::kChunkFieldNumber} == int{v1::OptimizeRequest::kChunkFieldNumber});
  Request request;
  GF_RETURN_IF_ERROR(FromByteBuffer(message, request));
  if (!request.has_header()) return InvalidArgument("the first message must be a header");
  return std::move(*request.mutable_header());
}

absl::Status Render(const OptimizeHeader& header, const ModelBytes& model,
                    const Resources& resources, v1::OptimizeResponse::Result& result) {
  const v1::Rendering& rendering = header.rendering();
  v1::Report& report = *result.mutable_report();
  const int own_notes = report.notes_size();
  report.mutable_notes()->MergeFrom(rendering.notes());
  result.set_text(ReportText(report, PlainPalette()));
  if (!header.options().omit_diffs() && report.before().size().nodes() <= kMostNodesOnPage) {
    GF_ASSIGN_OR_RETURN(*result.mutable_html(),
                        ReportPage(report, model, header.options(), rendering.title(), resources));
  }
  report.mutable_notes()->DeleteSubrange(own_notes, rendering.notes_size());
  return absl::OkStatus();
}

absl::StatusOr<Answer> RunOptimize(const OptimizeHeader& header, Call& call,
                                   const ModelBytes& model, const StreamJob::Send& send) {
  const auto on_progress = [&](const v1::Progress& step) {
    v1::OptimizeResponse response;
    *response.mutable_progress() = step;
    send(ToByteBuffer(response));
  };
  GF_ASSIGN_OR_RETURN(Optimized optimized, call.Optimize(model, header.options(), on_progress));
  v1::OptimizeResponse response;
  v1::OptimizeResponse::Result& result = *response.mutable_result();
  *result.mutable_model() = HeaderOf(optimized.model);
  *result.mutable_report() = std::move(optimized.report);
  if (header.has_rendering()) {
    GF_RETURN_IF_ERROR(Render(header, model, call.environment().resources, result));
  }
  return Answer{ToByteBuffer(response), std::move(optimized.model)};
}

absl::StatusOr<Answer> RunInspect(const v1::InspectRequest::Header& header, const Call& call,
                                  const ModelBytes& model, const StreamJob::Send&) {
  v1::InspectResponse response;
  GF_ASSIGN_OR_RETURN(*response.mutable_inspection(),
                      Inspect(model, header.options(), call.environment().resources));
  response.set_text(InspectionText(response.inspection(), PlainPalette()));
  return Answer{ToByteBuffer(response)};
}

// A call on two models uploads the parts of both, end to end.
v1::ModelHeader JoinPair(const auto& header) {
  v1::ModelHeader both = header.before();
  both.mutable_parts()->MergeFrom(header.after().parts());
  return both;
}

std::pair<ModelBytes, ModelBytes> SplitPair(const auto& header, const ModelBytes& both) {
  const auto middle = both.parts.begin() + header.before().parts_size();
  return {ModelBytes{header.before().format(), {both.parts.begin(), middle}},
          ModelBytes{header.after().format(), {middle, both.parts.end()}}};
}

absl::StatusOr<Answer> RunDiff(const v1::DiffRequest::Header& header, const Call& call,
                               const ModelBytes& both, const StreamJob::Send&) {
  const auto [before, after] = SplitPair(header, both);
  v1::DiffResponse response;
  GF_ASSIGN_OR_RETURN(*response.mutable_comparison(),
                      Diff(before, after, header.options(), call.environment().resources));
  response.set_text(ComparisonText(response.comparison(), PlainPalette()));
  return Answer{ToByteBuffer(response)};
}

absl::StatusOr<Answer> RunVerify(const v1::VerifyRequest::Header& header, Call& call,
                                 const ModelBytes& both, const StreamJob::Send&) {
  const auto [before, after] = SplitPair(header, both);
  v1::VerifyResponse response;
  GF_ASSIGN_OR_RETURN(*response.mutable_verification(),
                      call.Verify(before, after, header.options()));
  response.set_text(VerificationText(response.verification(), PlainPalette()));
  return Answer{ToByteBuffer(response)};
}

absl::StatusOr<StreamJob> OptimizeJob(grpc::ByteBuffer& message, Call& call) {
  GF_ASSIGN_OR_RETURN(const auto header, ReadHeader<v1::OptimizeRequest>(message));
  call.NotePipeline(header.options().passes());
  GF_RETURN_IF_ERROR(CheckPipeline(header.options().passes(), call.environment()));
  return StreamJob{header.model(), std::bind_front(RunOptimize, header, std::ref(call)),
                   UsesRuntime(header.model(), header.options(), call.environment())};
}

absl::StatusOr<StreamJob> InspectJob(grpc::ByteBuffer& message, const Call& call) {
  GF_ASSIGN_OR_RETURN(const auto header, ReadHeader<v1::InspectRequest>(message));
  return StreamJob{header.model(), std::bind_front(RunInspect, header, std::ref(call))};
}

absl::StatusOr<StreamJob> DiffJob(grpc::ByteBuffer& message, const Call& call) {
  GF_ASSIGN_OR_RETURN(const auto header, ReadHeader<v1::DiffRequest>(message));
  return StreamJob{JoinPair(header), std::bind_front(RunDiff, header, std::ref(call))};
}

absl::StatusOr<StreamJob> VerifyJob(grpc::ByteBuffer& message, Call& call) {
  GF_ASSIGN_OR_RETURN(const auto header, ReadHeader<v1::VerifyRequest>(message));
  return StreamJob{JoinPair(header), std::bind_front(RunVerify, header, std::ref(call)),
                   /*uses_runtime=*/true};
}

}  // namespace

absl::StatusOr<StreamJob> ReadStreamJob(Method method, grpc::ByteBuffer& message, Call& call) {
  switch (method) {
    case Method::kInspect:
      return InspectJob(message, call);
    case Method::kDiff:
      return DiffJob(message, call);
    case Method::kVerify:
      return VerifyJob(message, call);
    default:
      return OptimizeJob(message, call);
  }
}

}  // namespace graphfold::server
