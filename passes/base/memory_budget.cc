#include "passes/base/memory_budget.h"

#include "passes/base/errors.h"
#include "passes/base/pages.h"

namespace graphfold {

absl::StatusOr<Buffer> MemoryBudget::Allocate(size_t size) const {
  size_t used = used_->load();
  do {
    if (size > limit_ - used) {
      return PastLimit(size, " more bytes would exceed this request's memory budget of ", limit_);
    }
  } while (!used_->compare_exchange_weak(used, used + size));

  auto* data = static_cast<char*>(AcquirePages(size));
  if (data == nullptr) {
    *used_ -= size;
    return PastLimit("out of memory for ", size, " bytes");
  }
  const auto pay_back = [account = used_, size](char* bytes) {
    ReleasePages(bytes, size);
    *account -= size;
  };
  return Buffer(std::shared_ptr<char>(data, pay_back), size);
}

}  // namespace graphfold
