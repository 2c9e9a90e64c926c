#include "server/call_record.h"

#include "server/log.h"

namespace graphfold::server {

void WriteToLog(const CallRecord& call) {
  const Severity severity = call.outcome.ok()                ? Severity::kInfo
                            : absl::IsInternal(call.outcome) ? Severity::kError
                                                             : Severity::kWarning;
  LogLine line(severity, "request");
  line.Text("id", call.id)
      .Text("method", kMethodNames[static_cast<int>(call.method)])
      .Text("caller", call.caller)
      .Text("peer", call.peer)
      .Text("trace_id", call.trace_id)
      .Text("code", kCodeNames[call.outcome.raw_code()])
      .Seconds("seconds", call.seconds)
      .Count("bytes_in", call.bytes_in)
      .Count("bytes_out", call.bytes_out);
  if (call.work) {
    line.Seconds("queue_seconds", call.work->queue_seconds)
        .Seconds("work_seconds", call.work->seconds)
        .Count("batch_norms_folded", call.work->batch_norms_folded)
        .Count("batch_norms_left", call.work->batch_norms_left);
  }
  line.Text("passes", call.passes);
  for (const auto& [key, value] : call.labels) line.Text(("label." + key).c_str(), value);
  if (call.rejection) line.Text("refusal", kRejectionNames[static_cast<int>(*call.rejection)]);
  line.Text("error", call.outcome.message()).Write();
}

}  // namespace graphfold::server
