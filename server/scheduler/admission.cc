// Admission shares places and memory without ever taking back what it has given.
//
// Places are only a count. A caller alone may take them all, and one below an equal share is then
// admitted on top. The first gets no more until the total is under the limit again.
//
// Memory is a hard limit. So a caller that holds much leaves the last of it, the headroom, to
// those that hold little. A request that is refused all the same joins a waiting line, and memory
// that comes free is kept for the next in that line.

#include "server/scheduler/admission.h"

#include <algorithm>

namespace graphfold::server {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kShortestRetry(50);
constexpr milliseconds kLongestRetry(5000);
// Memory lies idle until the next in line is back.
constexpr milliseconds kLongestRetryOfNext(250);
// How late a retry may be and still keep its spot in the line.
constexpr milliseconds kLateness(2000);
// The moving average reaches back over about this many requests.
constexpr int kRequestsAveraged = 8;

size_t BytesToReserve(const Capacity& capacity, size_t model_bytes) {
  const size_t room = capacity.memory - std::min(capacity.memory, capacity.budget_base);
  if (model_bytes > room / capacity.budget_factor) return capacity.memory;
  return std::min(capacity.memory, model_bytes * capacity.budget_factor + capacity.budget_base);
}

size_t Headroom(const Capacity& capacity) { return capacity.budget_base + capacity.memory / 16; }

}  // namespace

Admission::Reservation::~Reservation() {
  const std::lock_guard lock(admission_.mutex_);
  admission_.Release(*this);
}

bool Admission::Reservation::Extend(size_t bytes) {
  const size_t memory = admission_.capacity_.memory;
  const size_t wanted = reserved_bytes_ + std::min(bytes, memory - reserved_bytes_);
  const size_t missing = wanted - std::min(wanted, held_bytes_);
  const std::lock_guard lock(admission_.mutex_);
  if (missing > admission_.FreeBytes()) {
    // The graph may not have been read to its end, so its retry gets more than this.
    admission_.JoinLine(applicant_, std::min(memory, 2 * wanted));
    return false;
  }
  admission_.Hold(*this, missing);
  reserved_bytes_ = wanted;
  return true;
}

std::variant<std::unique_ptr<Admission::Reservation>, Rejection> Admission::Admit(
    const Applicant& applicant, Clock::time_point now) {
  if (applicant.model_bytes > largest_model()) return Rejection::kTooLarge;
  const size_t budget = BytesToReserve(capacity_, applicant.model_bytes);
  const std::lock_guard lock(mutex_);
  if (closed_) return Rejection::kDraining;

  line_.RemoveExpired(now);
  const WaitingLine::Entry* own = line_.Find(applicant);
  const WaitingLine::Entry* next = line_.Next();
  const size_t expected = budget + std::min(applicant.extension, capacity_.memory - budget);
  const size_t bytes = own == nullptr ? expected : std::max(expected, own->bytes);
  const size_t promised = next == nullptr || next == own ? 0 : next->bytes;
  const Holding holding = HoldingOf(applicant.caller);
  const bool has_place = HasPlace(holding);
  if (!has_place || !HasMemory(holding, bytes, promised)) {
    JoinLine(applicant, bytes, now);
    return has_place ? Rejection::kMemoryFull : Rejection::kQueueFull;
  }

  line_.Remove(applicant);
  std::unique_ptr<Reservation> reservation(
      new Reservation(*this, applicant, budget, /*overtakes=*/promised > 0));
  ++holdings_[applicant.caller].requests;
  ++load_.requests;
  load_.model_bytes += applicant.model_bytes;
  Hold(*reservation, bytes);
  return reservation;
}

Admission::Holding Admission::HoldingOf(const std::string& caller) const {
  const auto found = holdings_.find(caller);
  return found == holdings_.end() ? Holding() : found->second;
}

bool Admission::HasPlace(const Holding& holding) const {
  if (load_.requests < capacity_.requests) return true;
  const size_t callers = holdings_.size() + (holding.requests == 0 ? 1 : 0);
  if (holding.requests * callers >= capacity_.requests) return false;
  // The places on top stand against those of the caller with the most, which bounds them.
  size_t most = 0;
  for (const auto& [caller, other] : holdings_) most = std::max(most, other.requests);
  return holding.requests < most && load_.requests - most < capacity_.requests;
}

bool Admission::HasMemory(const Holding& holding, size_t bytes, size_t promised) const {
  const size_t headroom = Headroom(capacity_);
  const bool holds_little = holding.requests == 0 || holding.bytes + bytes <= headroom;
  if (!holds_little) return bytes + headroom + promised <= FreeBytes();
  // It may overtake the next in line, as long as that one fits once the older requests are done.
  const bool delays_next = promised > 0 && overtaking_bytes_ + bytes + promised > capacity_.memory;
  return bytes <= FreeBytes() && !delays_next;
}

void Admission::JoinLine(const Applicant& applicant, size_t bytes, Clock::time_point now) {
  // Clients add up to a quarter to the wait.
  line_.NoteRefusal(applicant, bytes, now + UsualRetry() * 5 / 4 + kLateness);
}

void Admission::Hold(Reservation& reservation, size_t bytes) {
  reservation.held_bytes_ += bytes;
  holdings_[reservation.applicant_.caller].bytes += bytes;
  load_.reserved_bytes += bytes;
  if (reservation.overtakes_) overtaking_bytes_ += bytes;
}

void Admission::Release(const Reservation& reservation) {
  const std::string& caller = reservation.applicant_.caller;
  Holding& holding = holdings_[caller];
  holding.bytes -= reservation.held_bytes_;
  --holding.requests;
  if (holding.requests == 0) holdings_.erase(caller);
  if (reservation.overtakes_) overtaking_bytes_ -= reservation.held_bytes_;
  mean_duration_ += (Clock::now() - reservation.admitted_at_ - mean_duration_) / kRequestsAveraged;
  load_.model_bytes -= reservation.applicant_.model_bytes;
  load_.reserved_bytes -= reservation.held_bytes_;
  --load_.requests;
  if (load_.requests == 0) emptied_.notify_all();
}

size_t Admission::largest_model() const {
  return std::min(capacity_.largest_model,
                  capacity_.memory - std::min(capacity_.memory, capacity_.budget_base));
}

milliseconds Admission::UsualRetry() const {
  return std::clamp(std::chrono::ceil<milliseconds>(mean_duration_), kShortestRetry, kLongestRetry);
}

milliseconds Admission::RetryAfter(const Applicant& applicant) const {
  const std::lock_guard lock(mutex_);
  const WaitingLine::Entry* next = line_.Next();
  const bool is_next = next != nullptr && next->applicant == applicant;
  return is_next ? std::min(UsualRetry(), kLongestRetryOfNext) : UsualRetry();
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
