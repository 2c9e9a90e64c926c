#include "passes/base/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace graphfold {

void* AcquirePages(size_t size) {
  if (size < kHugePage) return std::malloc(std::max<size_t>(size, 1));
  void* start = mmap(nullptr, WholeHugePages(size), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  // The rest of the last huge page is left out, so that it is never filled.
  madvise(start, size, MADV_HUGEPAGE);
  return start;
}

void ReleasePages(void* start, size_t size) {
  if (size < kHugePage) {
    std::free(start);
  } else {
    munmap(start, WholeHugePages(size));
  }
}

}  // namespace graphfold
