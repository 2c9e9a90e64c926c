#pragma once

#include <cstddef>
#include <functional>
#include <new>
#include <utility>

#include "absl/status/status.h"
#include "passes/base/resources.h"

namespace graphfold {

// The host has no room for what a request has grown to.
struct OutOfRoom : std::bad_alloc {
  explicit OutOfRoom(absl::Status refusal) : status(std::move(refusal)) {}

  absl::Status status;
};

// Counts the memory that a request takes outside its tensors and beyond kBytesPerNode: names,
// edges, diffs and the framing of the result. A few bytes of input can stand for much of each.
// Edits cannot fail, so a refusal is thrown as an allocator's is, and ends the request.
class GrowthMeter {
 public:
  explicit GrowthMeter(const Resources& resources) : claim_nodes_(resources.claim_nodes) {}

  // Throws OutOfRoom if the host refuses.
  void Charge(size_t bytes) {
    unclaimed_ += bytes;
    if (unclaimed_ < kSmallestClaim) return;
    absl::Status status = claim_nodes_(unclaimed_ / kBytesPerNode);
    if (!status.ok()) throw OutOfRoom(std::move(status));
    unclaimed_ %= kBytesPerNode;
  }

 private:
  static constexpr size_t kSmallestClaim = size_t{1} << 20;

  std::function<absl::Status(size_t)> claim_nodes_;
  size_t unclaimed_ = 0;
};

}  // namespace graphfold
