#pragma once

#include <mutex>
#include <utility>
#include <vector>

#include "graphfold/v1/service.pb.h"

namespace graphfold::server {

// The pipelines of --pipelines that are in force. Thread-safe.
class NamedPipelines {
 public:
  void Replace(std::vector<v1::PipelineInfo> pipelines) {
    const std::lock_guard lock(mutex_);
    pipelines_ = std::move(pipelines);
  }

  std::vector<v1::PipelineInfo> Copy() const {
    const std::lock_guard lock(mutex_);
    return pipelines_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<v1::PipelineInfo> pipelines_;
};

}  // namespace graphfold::server
