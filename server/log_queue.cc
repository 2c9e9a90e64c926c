#include "server/log_queue.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <thread>
#include <utility>

namespace graphfold::server {
namespace {

bool WriteAll(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = descriptor, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

LogQueue::LogQueue(int descriptor, size_t capacity_bytes, DropNotice notice)
    : descriptor_(descriptor), capacity_bytes_(capacity_bytes), notice_(std::move(notice)) {
  std::thread([this] { WriteForever(); }).detach();
}

void LogQueue::Push(std::string line) {
  const std::lock_guard lock(mutex_);
  if (entries_.empty()) {
    last_empty_ = Clock::now();
  } else if (bytes_ + line.size() > capacity_bytes_) {
    ++entries_.back().dropped_after;
    ++dropped_;
    return;
  }
  bytes_ += line.size();
  entries_.push_back({std::move(line)});
  changed_.notify_all();
}

void LogQueue::Flush(Clock::duration timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [this] { return entries_.empty(); });
}

void LogQueue::FlushUnlessStalled(Clock::duration timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, last_empty_ + timeout, [this] { return entries_.empty(); });
}

void LogQueue::WriteForever() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return !entries_.empty(); });
    // A deque that grows leaves its elements where they are.
    Entry& entry = entries_.front();
    lock.unlock();
    if (!WriteAll(descriptor_, entry.line)) ++dropped_;
    lock.lock();
    bytes_ -= entry.line.size();
    if (entry.dropped_after > 0) {
      entry = {notice_(entry.dropped_after)};
      bytes_ += entry.line.size();
    } else {
      entries_.pop_front();
      if (entries_.empty()) changed_.notify_all();
    }
  }
}

}  // namespace graphfold::server
