#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <variant>

#include "server/scheduler/waiting_line.h"

namespace graphfold::server {

// Why a request was rejected, on arrival or later.
enum class Rejection {
  // These are worth trying again, later or on another replica.
  kMemoryFull,
  kQueueFull,
  kDraining,
  // The same request would fail again.
  kTooLarge,
  kPastLimit,
  kBadUpload,
  kStalled,
  kUnauthenticated,
};

struct Capacity {
  // How many requests are admitted at a time. Each counts from its header to its last chunk.
  // Callers below an equal share get in on top, up to as many again.
  size_t requests = 0;
  // The bytes that all requests may reserve together.
  size_t memory = 0;
  size_t largest_model = 0;
  // A request reserves `budget_factor` times its model's size plus `budget_base`,
  // or all the memory if that is less.
  size_t budget_factor = 1;
  size_t budget_base = 0;
};

// Decides from a model's declared size whether the server has room for it, so
// that a refusal costs no upload, and shares the room among callers. Never waits. Thread-safe.
class Admission {
 public:
  using Clock = std::chrono::steady_clock;

  // One request's share of the capacity, held until this is destroyed. It must not outlive its
  // Admission.
  class Reservation {
   public:
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

    size_t reserved_bytes() const { return reserved_bytes_; }
    // Reserves `bytes` more, or all the memory if that is less. False if others hold it.
    bool Extend(size_t bytes);

   private:
    friend class Admission;
    Reservation(Admission& admission, Applicant applicant, size_t reserved_bytes, bool overtakes)
        : admission_(admission),
          applicant_(std::move(applicant)),
          reserved_bytes_(reserved_bytes),
          overtakes_(overtakes) {}

    Admission& admission_;
    Applicant applicant_;
    size_t reserved_bytes_;
    // It is more if an extension is expected, or if an earlier try could not extend.
    size_t held_bytes_ = 0;
    // Whether it was admitted while another request was next in line.
    bool overtakes_;
    Clock::time_point admitted_at_ = Clock::now();
  };

  struct Load {
    size_t requests = 0;
    size_t model_bytes = 0;
    size_t reserved_bytes = 0;
  };

  explicit Admission(const Capacity& capacity) : capacity_(capacity) {}

  std::variant<std::unique_ptr<Reservation>, Rejection> Admit(const Applicant& applicant,
                                                              Clock::time_point now = Clock::now());

  // The largest model that an idle server admits.
  size_t largest_model() const;
  // How long a refused caller should wait: about as long as recent requests took.
  std::chrono::milliseconds RetryAfter(const Applicant& applicant) const;
  Load load() const;

  // Admits nothing more.
  void Close();
  // Whether all reservations were released by `deadline`.
  bool WaitUntilEmpty(Clock::time_point deadline);

 private:
  // What one caller has been given.
  struct Holding {
    size_t requests = 0;
    size_t bytes = 0;
  };

  // These need `mutex_`.
  Holding HoldingOf(const std::string& caller) const;
  size_t FreeBytes() const { return capacity_.memory - load_.reserved_bytes; }
  bool HasPlace(const Holding& holding) const;
  // `promised` is what the next in line needs, if that is another request.
  bool HasMemory(const Holding& holding, size_t bytes, size_t promised) const;
  std::chrono::milliseconds UsualRetry() const;
  void JoinLine(const Applicant& applicant, size_t bytes, Clock::time_point now = Clock::now());
  void Hold(Reservation& reservation, size_t bytes);
  void Release(const Reservation& reservation);

  const Capacity capacity_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  Load load_;
  // Only callers with a request have an entry.
  std::map<std::string, Holding> holdings_;
  WaitingLine line_;
  size_t overtaking_bytes_ = 0;
  Clock::duration mean_duration_{};
  bool closed_ = false;
};

}  // namespace graphfold::server
