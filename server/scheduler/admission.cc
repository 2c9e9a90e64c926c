#include "server/scheduler/admission.h"

#include <algorithm>

namespace graphfold::server {
namespace {

constexpr std::chrono::milliseconds kShortestRetry(50);
constexpr std::chrono::milliseconds kLongestRetry(5000);
// The moving average reaches back over about this many requests.
constexpr int kStaysAveraged = 8;

size_t Reservation(const Capacity& capacity, size_t model_bytes) {
  const size_t room = capacity.memory - std::min(capacity.memory, capacity.budget_base);
  if (model_bytes > room / capacity.budget_factor) return capacity.memory;
  return std::min(capacity.memory, model_bytes * capacity.budget_factor + capacity.budget_base);
}

}  // namespace

Admission::Place::~Place() {
  const std::lock_guard lock(admission_.mutex_);
  Load& load = admission_.load_;
  load.model_bytes -= model_bytes_;
  load.reserved_bytes -= reserved_bytes_;
  admission_.usual_stay_ += (Clock::now() - since_ - admission_.usual_stay_) / kStaysAveraged;
  if (--load.requests == 0) admission_.emptied_.notify_all();
}

bool Admission::Place::Extend(size_t bytes) {
  const size_t memory = admission_.capacity_.memory;
  bytes = std::min(bytes, memory - reserved_bytes_);
  const std::lock_guard lock(admission_.mutex_);
  if (bytes > memory - admission_.load_.reserved_bytes) return false;
  admission_.load_.reserved_bytes += bytes;
  reserved_bytes_ += bytes;
  return true;
}

std::variant<std::unique_ptr<Admission::Place>, Rejection> Admission::Admit(size_t model_bytes) {
  if (model_bytes > largest_model()) return Rejection::kTooLarge;
  const size_t reservation = Reservation(capacity_, model_bytes);
  const std::lock_guard lock(mutex_);
  if (closed_) return Rejection::kDraining;
  if (load_.requests == capacity_.places) return Rejection::kQueueFull;
  if (reservation > capacity_.memory - load_.reserved_bytes) return Rejection::kMemoryFull;
  std::unique_ptr<Place> place(new Place(*this, model_bytes, reservation));
  ++load_.requests;
  load_.model_bytes += model_bytes;
  load_.reserved_bytes += reservation;
  return place;
}

size_t Admission::largest_model() const {
  return std::min(capacity_.largest_model,
                  capacity_.memory - std::min(capacity_.memory, capacity_.budget_base));
}

std::chrono::milliseconds Admission::RetryAfter() const {
  const std::lock_guard lock(mutex_);
  return std::clamp(std::chrono::ceil<std::chrono::milliseconds>(usual_stay_), kShortestRetry,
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
