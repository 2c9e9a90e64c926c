#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "absl/status/status.h"

namespace graphfold {

// Tells running work to stop, on request or at a deadline. Copies share one
// flag. Thread-safe.
class Cancellation {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Cancellation(Clock::time_point deadline = Clock::time_point::max())
      : deadline_(deadline), cancelled_(std::make_shared<std::atomic<bool>>(false)) {}

  void Cancel() const { cancelled_->store(true, std::memory_order_relaxed); }

  // Cancelled or DeadlineExceeded once the work should stop. Cheap enough to
  // call for every node.
  absl::Status Check() const {
    if (cancelled_->load(std::memory_order_relaxed)) {
      return absl::CancelledError("the request was cancelled");
    }
    if (deadline_ != Clock::time_point::max() && Clock::now() >= deadline_) {
      return absl::DeadlineExceededError("the deadline passed");
    }
    return absl::OkStatus();
  }

 private:
  Clock::time_point deadline_;
  std::shared_ptr<std::atomic<bool>> cancelled_;
};

}  // namespace graphfold
