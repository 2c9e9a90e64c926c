#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <variant>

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
// that a refusal costs no upload. Never waits. Thread-safe.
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
    Reservation(Admission& admission, size_t model_bytes, size_t reserved_bytes)
        : admission_(admission), model_bytes_(model_bytes), reserved_bytes_(reserved_bytes) {}

    Admission& admission_;
    size_t model_bytes_;
    size_t reserved_bytes_;
    Clock::time_point admitted_at_ = Clock::now();
  };

  struct Load {
    size_t requests = 0;
    size_t model_bytes = 0;
    size_t reserved_bytes = 0;
  };

  explicit Admission(const Capacity& capacity) : capacity_(capacity) {}

  std::variant<std::unique_ptr<Reservation>, Rejection> Admit(size_t model_bytes);

  // The largest model that an idle server admits.
  size_t largest_model() const;
  // How long a refused caller should wait: about as long as recent requests took.
  std::chrono::milliseconds RetryAfter() const;
  Load load() const;

  // Admits nothing more.
  void Close();
  // Whether all reservations were released by `deadline`.
  bool WaitUntilEmpty(Clock::time_point deadline);

 private:
  const Capacity capacity_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  Load load_;
  Clock::duration mean_duration_{};
  bool closed_ = false;
};

}  // namespace graphfold::server
