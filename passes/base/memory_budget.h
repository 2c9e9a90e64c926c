#pragma once

#include <atomic>
#include <cstddef>
#include <limits>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "passes/base/shared_bytes.h"

namespace graphfold {

// Uninitialized memory, to be filled and then frozen.
class Buffer {
 public:
  char* data() const { return data_.get(); }
  size_t size() const { return size_; }

  SharedBytes Freeze() && {
    const absl::string_view view(data(), size_);
    return {std::move(data_), view};
  }

 private:
  friend class MemoryBudget;
  Buffer(std::shared_ptr<char> data, size_t size) : data_(std::move(data)), size_(size) {}

  std::shared_ptr<char> data_;
  size_t size_;
};

// Caps the memory that one request holds at a time, so that a tiny graph cannot
// claim a huge tensor. Copies draw on the same account. Thread-safe. A buffer
// may outlive its budget, and pays back when its last view goes.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t limit = std::numeric_limits<size_t>::max())
      : limit_(limit), used_(std::make_shared<std::atomic<size_t>>(0)) {}

  // ResourceExhausted if the budget or the system cannot give `size` bytes.
  // Large buffers use huge pages, and go straight back to the system.
  absl::StatusOr<Buffer> Allocate(size_t size) const;

  // The first failure of Allocate() on this budget or a copy of it. Code that falls back on
  // "unknown" when it gets no memory relies on its caller to fail the request with this.
  absl::Status FirstRefusal() const;
  // A budget on the same account that has refused nothing yet.
  MemoryBudget WithoutRefusals() const;

  size_t limit() const { return limit_; }
  size_t used() const { return used_->load(); }

 private:
  absl::Status Refuse(size_t size) const;

  size_t limit_;
  std::shared_ptr<std::atomic<size_t>> used_;
  // The size of the first allocation that failed, or 0.
  std::shared_ptr<std::atomic<size_t>> refused_ = std::make_shared<std::atomic<size_t>>(0);
};

}  // namespace graphfold
