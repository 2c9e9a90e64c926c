#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <string>

namespace graphfold::server {

// Lines on their way to a descriptor. A thread of its own writes them, so a reader that
// stalls holds up nobody else; lines that find the queue full are dropped. Thread-safe.
//
// That thread may be stuck in a write when the process ends, so a queue is never destroyed.
class LogQueue {
 public:
  using Clock = std::chrono::steady_clock;
  // Gives the line that takes the place of `count` dropped ones.
  using DropNotice = std::function<std::string(size_t count)>;

  LogQueue(int descriptor, size_t capacity_bytes, DropNotice notice);
  ~LogQueue() = delete;

  // `line` ends in a line feed.
  void Push(std::string line);

  // Waits until all is written, but no longer than `timeout`.
  void Flush(Clock::duration timeout);
  // The same, but the wait counts from when the queue was last empty. Against a reader that
  // has stalled, it thus waits only once.
  void FlushUnlessStalled(Clock::duration timeout);

  // The lines that were dropped, or whose write failed.
  size_t dropped() const { return dropped_; }

 private:
  struct Entry {
    std::string line;
    size_t dropped_after = 0;
  };

  void WriteForever();

  const int descriptor_;
  const size_t capacity_bytes_;
  const DropNotice notice_;
  std::atomic<size_t> dropped_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  // The first stays here while it is being written.
  std::deque<Entry> entries_;
  size_t bytes_ = 0;
  Clock::time_point last_empty_;
};

}  // namespace graphfold::server
