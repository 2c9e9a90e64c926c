#include "server/scheduler/admission.h"

#include <algorithm>

namespace graphfold::server {
namespace {

constexpr std::chrono::milliseconds kShortestRetry(50);
constexpr std::chrono::milliseconds kLongestRetry(5000);
// The moving average reaches back over about this many requests.
constexpr int kRequestsAveraged = 8;

size_t BytesToReserve(const Capacity& capacity, size_t model_bytes) {
  const size_t room = capacity.memory - std::min(capacity.memory, capacity.budget_base);
  if (model_bytes > room / capacity.budget_factor) return capacity.memory;
  return std::min(capacity.memory, model_bytes * capacity.budget_factor + capacity.budget_base);
}

}  // namespace

Admission::Reservation::~Reservation() {
  const std::lock_guard lock(admission_.mutex_);
  Load& load = admission_.load_;
  load.model_bytes -= model_bytes_;
  load.reserved_bytes -= reserved_bytes_;
  admission_.mean_duration_ +=
      (Clock::now() - admitted_at_ - admission_.mean_duration_) / kRequestsAveraged;
  --load.requests;
  if (load.requests == 0) admission_.emptied_.notify_all();
}

bool Admission::Reservation::Extend(size_t bytes) {
  const size_t memory = admission_.capacity_.memory;
  bytes = std::min(bytes, memory - reserved_bytes_);
  const std::lock_guard lock(admission_.mutex_);
  if (bytes > memory - admission_.load_.reserved_bytes) return false;
  admission_.load_.reserved_bytes += bytes;
  reserved_bytes_ += bytes;
  return true;
}

std::variant<std::unique_ptr<Admission::Reservation>, Rejection> Admission::Admit(
    size_t model_bytes) {
  if (model_bytes > largest_model()) return Rejection::kTooLarge;
  const size_t bytes = BytesToReserve(capacity_, model_bytes);
  const std::lock_guard lock(mutex_);
  if (closed_) return Rejection::kDraining;
  if (load_.requests == capacity_.requests) return Rejection::kQueueFull;
  if (bytes > capacity_.memory - load_.reserved_bytes) return Rejection::kMemoryFull;
  std::unique_ptr<Reservation> reservation(new Reservation(*this, model_bytes, bytes));
  ++load_.requests;
  load_.model_bytes += model_bytes;
  load_.reserved_bytes += bytes;
  return reservation;
}

size_t Admission::largest_model() const {
  return std::min(capacity_.largest_model,
                  capacity_.memory - std::min(capacity_.memory, capacity_.budget_base));
}

std::chrono::milliseconds Admission::RetryAfter() const {
  const std::lock_guard lock(mutex_);
  return std::clamp(std::chrono::ceil<std::chrono::milliseconds>(mean_duration_), kShortestRetry,
                    kLongestRetry);
}

Admission::Load Admission::load() const {
  const std::lock_guard lock(mutex_);
  return load_;
}

void Admission::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
}

bool Admission::WaitUntilEmpty(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return emptied_.wait_until(lock, deadline, [this] { return load_.requests == 0; });
}

}  // namespace graphfold::server
