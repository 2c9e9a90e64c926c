#include "passes/base/memory_budget.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "passes/base/errors.h"

namespace graphfold {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

char* Acquire(size_t size) {
  if (size < kHugePage) return static_cast<char*>(std::malloc(std::max<size_t>(size, 1)));
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  // Faulting in 4 KiB pages costs as much as the copy that fills them.
  madvise(pages, size, MADV_HUGEPAGE);
  return static_cast<char*>(pages);
}

void Release(char* data, size_t size) {
  if (size < kHugePage) {
    std::free(data);
  } else {
    munmap(data, size);
  }
}

}  // namespace

absl::StatusOr<Buffer> MemoryBudget::Allocate(size_t size) const {
  size_t used = used_->load();
  do {
    if (size > limit_ - used) {
      return PastLimit(size, " more bytes would exceed this request's memory budget of ", limit_);
    }
  } while (!used_->compare_exchange_weak(used, used + size));

  char* data = Acquire(size);
  if (data == nullptr) {
    *used_ -= size;
    return PastLimit("out of memory for ", size, " bytes");
  }
  const auto pay_back = [account = used_, size](char* bytes) {
    Release(bytes, size);
    *account -= size;
  };
  return Buffer(std::shared_ptr<char>(data, pay_back), size);
}

}  // namespace graphfold
