#pragma once

#include <utility>

#include "passes/pipeline/optimize.h"
#include "server/metrics.h"
#include "server/named_pipelines.h"
#include "server/options.h"
#include "server/scheduler/admission.h"
#include "server/scheduler/upload_memory.h"
#include "server/scheduler/worker_pool.h"
#include "server/tokens.h"

namespace graphfold::server {

// What all calls of a server share. Each member is constant or thread-safe.
struct SharedState {
  explicit SharedState(ServerOptions server_options) : options(std::move(server_options)) {}

  const ServerOptions options;
  NamedPipelines pipelines;
  Tokens tokens;
  Admission admission{{.requests = options.workers + options.queue_size,
                       .memory = options.memory_limit,
                       .largest_model = options.max_model_size,
                       .budget_factor = options.budget_factor,
                       .budget_base = options.budget_base}};
  UploadMemory uploads;
  WorkerPool pool{options.workers};
  Metrics metrics{options, ListPasses(), admission, pool};
};

}  // namespace graphfold::server
