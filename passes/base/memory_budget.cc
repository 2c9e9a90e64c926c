#include "passes/base/memory_budget.h"

#include <algorithm>
#include <cstdlib>

#include "passes/base/errors.h"
#include "passes/base/pages.h"

namespace graphfold {
namespace {

// A run makes and frees many tensors below this size. The heap reuses their pages, which a new
// mapping would have to fault in and clear.
constexpr size_t kSmallestMapping = 2 * kHugePage;

void* Acquire(size_t size) {
  return size < kSmallestMapping ? std::malloc(std::max<size_t>(size, 1)) : AcquirePages(size);
}

void Release(void* start, size_t size) {
  if (size < kSmallestMapping) return std::free(start);
  ReleasePages(start, size);
}

}  // namespace

absl::StatusOr<Buffer> MemoryBudget::Allocate(size_t size) const {
  size_t used = used_->load();
  do {
    if (size > limit_ - used) return Refuse(size);
  } while (!used_->compare_exchange_weak(used, used + size));

  auto* data = static_cast<char*>(Acquire(size));
  if (data == nullptr) {
    *used_ -= size;
    return Refuse(size);
  }
  const auto pay_back = [account = used_, size](char* bytes) {
    Release(bytes, size);
    *account -= size;
  };
  return Buffer(std::shared_ptr<char>(data, pay_back), size);
}

absl::Status MemoryBudget::Refuse(size_t size) const {
  size_t none = 0;
  refused_->compare_exchange_strong(none, std::max<size_t>(size, 1));
  return FirstRefusal();
}

absl::Status MemoryBudget::FirstRefusal() const {
  const size_t size = refused_->load(std::memory_order_relaxed);
  if (size == 0) return absl::OkStatus();
  if (limit_ == std::numeric_limits<size_t>::max())
    return PastLimit("out of memory for ", size, " bytes");
  return PastLimit(size, " more bytes would exceed this request's memory budget of ", limit_);
}

MemoryBudget MemoryBudget::WithoutRefusals() const {
  MemoryBudget fresh(limit_);
  fresh.used_ = used_;
  return fresh;
}

}  // namespace graphfold
