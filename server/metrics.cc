#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <exception>
#include <map>
#include <mutex>
#include <vector>

#include "absl/strings/ascii.h"
#include "passes/base/version.h"
#include "passes/kernels/scale.h"
#include "server/log.h"
#include "server/process_usage.h"

namespace graphfold::server {
namespace {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;
using prometheus::Labels;
using prometheus::MetricFamily;
using prometheus::MetricType;

// An exact result has an infinite ratio, which would spoil the histogram's sum for good.
constexpr double kHighestSqnr = 200;

Labels MethodLabels(Method method) {
  const bool is_unary = method == Method::kOptimizeUnary || method == Method::kListPasses;
  return {{"grpc_service", "graphfold.v1.Optimizer"},
          {"grpc_method", kMethodNames[static_cast<int>(method)]},
          {"grpc_type", is_unary ? "unary" : "bidi_stream"}};
}

// One value, read at the time of the scrape.
MetricFamily Reading(const char* name, const char* help, double value,
                     MetricType type = MetricType::Gauge) {
  prometheus::ClientMetric metric;
  metric.gauge.value = value;
  metric.counter.value = value;
  return {name, help, type, {metric}};
}

struct MethodSeries {
  Counter& started;
  Counter& received;
  Counter& sent;
  Histogram& seconds;
  // By status code.
  std::vector<Counter*> handled;
};

struct PassSeries {
  Histogram& seconds;
  Counter& rewrites;
  Counter& nodes_removed;
  Counter& bytes_removed;
};

struct CallerSeries {
  Counter& ok;
  Counter& busy;
  Counter& failed;
  Counter& queue_seconds;
  Counter& work_seconds;
};

struct ReloadSeries {
  Counter& failures;
  Gauge& last_successful;
};

Counter& CounterOfOutcome(const CallerSeries& caller, const CallRecord& call) {
  if (call.outcome.ok()) return caller.ok;
  const bool is_busy =
      call.rejection == Rejection::kMemoryFull || call.rejection == Rejection::kQueueFull;
  return is_busy ? caller.busy : caller.failed;
}

}  // namespace

class Metrics::Series : public prometheus::Collectable {
  // Declared first, because the series below live in it.
  prometheus::Registry registry_;

 public:
  Series(const ServerOptions& options, const v1::ListPassesResponse& known,
         const Admission& admission, const WorkerPool& pool)
      : options_(options), admission_(admission), pool_(pool) {
    for (size_t i = 0; i < std::size(kMethodNames); ++i) AddMethod(static_cast<Method>(i));
    for (const v1::PassInfo& pass : known.passes()) AddPass(pass.name());
    for (const char* reason : kRejectionNames) {
      refusals.push_back(&Count("graphfold_refusals_total", "Requests turned away or cut off.",
                                {{"reason", reason}}));
    }
    for (int reason = v1::Reason_MIN + 1; reason <= v1::Reason_MAX; ++reason) {
      if (!v1::Reason_IsValid(reason)) continue;
      left[reason] = &Count("graphfold_batch_norms_left_total", "Batch norms not folded.",
                            {{"reason", absl::AsciiStrToLower(v1::Reason_Name(reason))}});
    }
    for (const char* file : kConfigFileNames) AddReloads(file);
    Caller("");
    Level("graphfold_build_info", "The version, and the instruction set of the kernels.",
          {{"version", std::string(Version())}, {"simd_target", SimdTarget()}})
        .Set(1);
  }

  // The series of a token's name, which start at its first mention.
  const CallerSeries& Caller(const std::string& token_name) {
    const std::lock_guard lock(callers_mutex_);
    if (!callers_.contains(token_name)) AddCaller(token_name);
    return callers_.at(token_name);
  }

  std::vector<MetricFamily> Collect() const override {
    const Admission::Load admitted = admission_.load();
    const WorkerPool::Load work = pool_.load();
    const ProcessUsage process = MeasureProcess();
    std::vector<MetricFamily> families = registry_.Collect();
    families.insert(
        families.end(),
        {Reading("graphfold_workers", "Threads that run pipelines.", options_.workers),
         Reading("graphfold_workers_busy", "Workers running a pipeline.", work.busy),
         Reading("graphfold_queue_depth", "Requests waiting for a worker.", work.queued),
         Reading("graphfold_requests_in_flight", "Admitted requests.", admitted.requests),
         Reading("graphfold_requests_limit", "Requests that may be admitted at a time.",
                 options_.workers + options_.queue_size),
         Reading("graphfold_in_flight_bytes", "Sizes of admitted models.", admitted.model_bytes),
         Reading("graphfold_memory_reserved_bytes", "Budgets of admitted requests.",
                 admitted.reserved_bytes),
         Reading("graphfold_memory_limit_bytes", "What all requests may reserve.",
                 options_.memory_limit),
         Reading("graphfold_log_lines_dropped_total", "Lines that the log's reader did not take.",
                 DroppedLogLines(), MetricType::Counter),
         Reading("process_resident_memory_bytes", "Resident memory.", process.resident_bytes),
         Reading("process_virtual_memory_bytes", "Virtual memory.", process.virtual_bytes),
         Reading("process_open_fds", "Open file descriptors.", process.open_files),
         Reading("process_max_fds", "The limit on them.", process.max_open_files),
         Reading("process_start_time_seconds", "The start, in Unix time.", start_time_),
         Reading("process_cpu_seconds_total", "User and system CPU time.", process.cpu_seconds,
                 MetricType::Counter)});
    return families;
  }

  // By ConfigFile.
  std::vector<ReloadSeries> reloads;
  Counter& int8_layers = CountLayers("int8");
  Counter& float_layers = CountLayers("float");
  Histogram& int8_sqnr =
      Distribution("graphfold_int8_sqnr_decibels", "Signal over noise of int8 results.",
                   {10, 15, 20, 25, 30, 35, 40, 50});

  // By Method, pass name, Rejection and v1::Reason.
  std::vector<MethodSeries> methods;
  std::map<std::string, PassSeries> passes;
  std::vector<Counter*> refusals;
  std::map<int, Counter*> left;
  Counter& folded = Count("graphfold_batch_norms_folded_total", "Batch norms folded.");
  Counter& bytes_in = Count("graphfold_received_bytes_total", "Bytes of messages received.");
  Counter& bytes_out = Count("graphfold_sent_bytes_total", "Bytes of messages sent.");
  Histogram& queue_seconds = Time("graphfold_queue_seconds", "The wait for a worker.");
  Histogram& work_seconds = Time("graphfold_work_seconds", "A request's time on its worker.");
  Counter& agreed = CountVerifications("agreed");
  Counter& differed = CountVerifications("differed");
  Histogram& verification_error =
      prometheus::BuildHistogram()
          .Name("graphfold_verification_error_ratio")
          .Help("The worst output's largest error over its largest value, at most 1.")
          .Register(registry_)
          .Add({}, Histogram::BucketBoundaries{1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1});

 private:
  Counter& Count(const char* name, const char* help, const Labels& labels = {}) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry_).Add(labels);
  }

  Counter& CountVerifications(const char* outcome) {
    return Count("graphfold_verifications_total", "Comparisons of two models' outputs.",
                 {{"outcome", outcome}});
  }

  Gauge& Level(const char* name, const char* help, const Labels& labels) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry_).Add(labels);
  }

  Histogram& Distribution(const char* name, const char* help,
                          const Histogram::BucketBoundaries& buckets, const Labels& labels = {}) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry_).Add(labels,
                                                                                      buckets);
  }

  Histogram& Time(const char* name, const char* help, const Labels& labels = {}) {
    return Distribution(name, help,
                        {0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600}, labels);
  }

  Counter& CountLayers(const char* precision) {
    return Count("graphfold_int8_layers_total",
                 "Layers that quantize_int8 considered, by what they became.",
                 {{"precision", precision}});
  }

  void AddReloads(const char* file) {
    const Labels labels = {{"file", file}};
    reloads.push_back(
        {Count("graphfold_reload_failures_total", "Reloads that kept the old file.", labels),
         Level("graphfold_last_reload_successful", "0 while the file on disk is bad.", labels)});
    reloads.back().last_successful.Set(1);
  }

  void AddCaller(const std::string& token_name) {
    const std::string caller = token_name.empty() ? "unnamed" : token_name;
    const auto requests = [&](const char* outcome) -> Counter& {
      return Count("graphfold_caller_requests_total", "Calls ended, by the name of their token.",
                   {{"caller", caller}, {"outcome", outcome}});
    };
    const Labels labels = {{"caller", caller}};
    callers_.emplace(
        token_name,
        CallerSeries{requests("ok"), requests("busy"), requests("failed"),
                     Count("graphfold_caller_queue_seconds_total", "Waits for a worker.", labels),
                     Count("graphfold_caller_work_seconds_total", "Time on workers.", labels)});
  }

  void AddMethod(Method method) {
    Labels labels = MethodLabels(method);
    methods.push_back({Count("grpc_server_started_total", "Calls started.", labels),
                       Count("grpc_server_msg_received_total", "Messages received.", labels),
                       Count("grpc_server_msg_sent_total", "Messages sent.", labels),
                       Time("grpc_server_handling_seconds", "A call, start to end.", labels)});
    for (const char* code : kCodeNames) {
      labels["grpc_code"] = code;
      methods.back().handled.push_back(&Count("grpc_server_handled_total", "Calls ended.", labels));
    }
  }

  void AddPass(const std::string& name) {
    const Labels labels = {{"pass", name}};
    passes.emplace(
        name,
        PassSeries{Time("graphfold_pass_seconds", "One run of a pass.", labels),
                   Count("graphfold_pass_rewrites_total", "Rewrites made.", labels),
                   Count("graphfold_pass_nodes_removed_total", "Net nodes removed.", labels),
                   Count("graphfold_pass_removed_bytes_total", "Net weights removed.", labels)});
  }

  const ServerOptions& options_;
  const Admission& admission_;
  const WorkerPool& pool_;
  const std::time_t start_time_ = std::time(nullptr);
  std::mutex callers_mutex_;
  std::map<std::string, CallerSeries> callers_;
};

Metrics::Metrics(const ServerOptions& options, const v1::ListPassesResponse& passes,
                 const Admission& admission, const WorkerPool& pool)
    : series_(std::make_shared<Series>(options, passes, admission, pool)) {}

Metrics::~Metrics() = default;

absl::StatusOr<int> Metrics::Listen(const std::string& address) {
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception&) {
    return absl::UnavailableError("cannot listen on " + address +
                                  ": the port is in use, or the address is not this machine's");
  }
  exposer_->RegisterCollectable(series_);
  return exposer_->GetListeningPorts().front();
}

void Metrics::AddCaller(const std::string& token_name) { series_->Caller(token_name); }

void Metrics::CountReload(ConfigFile file, bool succeeded) {
  const ReloadSeries& series = series_->reloads[static_cast<int>(file)];
  if (!succeeded) series.failures.Increment();
  series.last_successful.Set(succeeded ? 1 : 0);
}

void Metrics::CountStart(Method method) {
  series_->methods[static_cast<int>(method)].started.Increment();
}

void Metrics::CountEnd(const CallRecord& call) {
  MethodSeries& method = series_->methods[static_cast<int>(call.method)];
  method.received.Increment(call.messages_received);
  method.sent.Increment(call.messages_sent);
  method.seconds.Observe(call.seconds);
  series_->bytes_in.Increment(call.bytes_in);
  series_->bytes_out.Increment(call.bytes_out);
  if (call.rejection) series_->refusals[static_cast<int>(*call.rejection)]->Increment();
  const CallerSeries& caller = series_->Caller(call.token_name);
  CounterOfOutcome(caller, call).Increment();
  if (call.work) {
    caller.queue_seconds.Increment(call.work->queue_seconds);
    caller.work_seconds.Increment(call.work->seconds);
    series_->queue_seconds.Observe(call.work->queue_seconds);
    series_->work_seconds.Observe(call.work->seconds);
  }
  method.handled[call.outcome.raw_code()]->Increment();
}

void Metrics::CountVerification(const v1::Verification& verification) {
  double worst = 0;
  for (const v1::Verification::Output& output : verification.outputs()) {
    if (output.largest_error() > 0)
      worst = std::max(worst, output.largest_error() / output.largest_value());
  }
  series_->verification_error.Observe(std::min(worst, 1.0));
  (verification.agrees() ? series_->agreed : series_->differed).Increment();
}

void Metrics::CountReport(const v1::Report& report) {
  const auto drop = [](uint64_t before, uint64_t after) {
    return before - std::min(before, after);
  };
  for (const v1::PassReport& pass : report.passes()) {
    const auto found = series_->passes.find(pass.name());
    if (found == series_->passes.end()) continue;
    const PassSeries& series = found->second;
    series.seconds.Observe(pass.seconds());
    series.rewrites.Increment(pass.rewrites());
    series.nodes_removed.Increment(drop(pass.before().nodes(), pass.after().nodes()));
    series.bytes_removed.Increment(drop(pass.before().weight_bytes(), pass.after().weight_bytes()));
  }
  if (report.has_verification()) CountVerification(report.verification());
  const v1::Quantization& int8 = report.quantization();
  for (const v1::Quantization::Layer& layer : int8.layers()) {
    (layer.is_int8() ? series_->int8_layers : series_->float_layers).Increment();
  }
  if (int8.has_sqnr_db()) {
    series_->int8_sqnr.Observe(std::fmin(std::fmax(int8.sqnr_db(), 0), kHighestSqnr));
  }
  series_->folded.Increment(report.batch_norms_folded());
  for (const v1::Remark& remark : report.remarks()) {
    const auto found = series_->left.find(remark.reason());
    if (remark.is_batch_norm() && found != series_->left.end()) found->second->Increment();
  }
}

}  // namespace graphfold::server
