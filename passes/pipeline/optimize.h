#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "graphfold/v1/model.pb.h"
#include "graphfold/v1/report.pb.h"
#include "graphfold/v1/service.pb.h"
#include "passes/base/resources.h"
#include "passes/io/model_bytes.h"

namespace graphfold {

// What the host of a request supplies, as opposed to its caller.
struct Environment {
  Resources resources;
  // Named pipelines besides the built-in ones.
  std::vector<v1::PipelineInfo> pipelines;
  // Called on the optimizing thread as each pass starts. May be empty.
  std::function<void(const v1::Progress&)> on_progress;
  // Takes the graph once the result is laid out, for a host that would rather not wait
  // until it is freed. May be empty.
  std::function<void(std::shared_ptr<const void>)> discard;
};

struct Optimized {
  // Keeps the bytes of the input alive.
  ModelRopes model;
  v1::Report report;
};

// Reads `model`, runs the pipeline and lays out the result. The same model and
// options give the same bytes on every machine. Calls share no state.
//
// InvalidArgument is the caller's fault, ResourceExhausted a limit, Cancelled and
// DeadlineExceeded come from the environment, and Internal names a faulty pass.
// DataLoss says that the result failed the verification that the options asked for.
absl::StatusOr<Optimized> Optimize(const ModelBytes& model, const v1::OptimizeOptions& options,
                                   const Environment& environment = {});

// Whether Optimize() would accept the pipeline `passes`, without needing a model.
absl::Status CheckPipeline(absl::string_view passes, const Environment& environment = {});

// Every pass, and every named pipeline.
v1::ListPassesResponse ListPasses(const Environment& environment = {});

}  // namespace graphfold
