#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <string>

namespace graphfold::server {

// What admission knows of a request. A retry has the same caller and size, and so is recognized
// without any help from the client.
struct Applicant {
  bool operator==(const Applicant&) const = default;

  std::string caller;
  size_t model_bytes = 0;
  // What it is known to extend its reservation by. That is held from the start.
  size_t extension = 0;
};

// The requests that were refused and are expected back, in the order of their first refusal.
// Each caller has one spot, for its largest request. Not thread-safe.
class WaitingLine {
 public:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    Applicant applicant;
    // The memory that it needs.
    size_t bytes = 0;
    Clock::time_point expiry;
    // Nothing is held back for a caller that asks once and leaves.
    bool has_retried = false;
  };

  void NoteRefusal(const Applicant& applicant, size_t bytes, Clock::time_point expiry);
  void Remove(const Applicant& applicant);
  void RemoveExpired(Clock::time_point now);

  // Null if `applicant` is not in the line.
  const Entry* Find(const Applicant& applicant) const;
  // The entry whose turn it is, or null.
  const Entry* Next() const;

 private:
  std::list<Entry> entries_;
};

}  // namespace graphfold::server
