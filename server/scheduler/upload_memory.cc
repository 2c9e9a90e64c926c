#include "server/scheduler/upload_memory.h"

#include <sys/mman.h>

#include <utility>

#include "passes/base/pages.h"

namespace graphfold::server {

std::shared_ptr<char> UploadMemory::Allocate(size_t size) {
  if (size < kHugePage) return {new char[size], std::default_delete<char[]>()};
  size = WholeHugePages(size);
  const Pages spare = ExchangeSpare({});
  void* start = spare.start != nullptr ? mremap(spare.start, spare.size, size, MREMAP_MAYMOVE)
                                       : mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    ReplaceSpare(spare);
    return nullptr;
  }
  madvise(start, size, MADV_HUGEPAGE);
  return {static_cast<char*>(start), [this, size](char* bytes) { ReplaceSpare({bytes, size}); }};
}

void UploadMemory::DropStaleSpare() {
  {
    const std::lock_guard lock(mutex_);
    if (!spare_.stale) {
      spare_.stale = true;
      return;
    }
  }
  ReplaceSpare({});
}

UploadMemory::Pages UploadMemory::ExchangeSpare(Pages pages) {
  const std::lock_guard lock(mutex_);
  return std::exchange(spare_, pages);
}

void UploadMemory::ReplaceSpare(Pages pages) {
  const Pages old = ExchangeSpare(pages);
  if (old.start != nullptr) munmap(old.start, old.size);
}

}  // namespace graphfold::server
