#include "client/cli/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>
#include <utility>
#include <vector>

namespace graphfold {

void PutHeapInHugePages() {
  // Only the pages that are touched cost anything.
  constexpr int kRoom = 128 << 20;
  constexpr int kDefaultMmapMax = 65536;
  // The advice outlasts the block, which these settings keep in the heap when it is freed.
  mallopt(M_TRIM_THRESHOLD, 2 * kRoom);
  mallopt(M_MMAP_MAX, 0);
  void* room = valloc(kRoom);
  madvise(room, room == nullptr ? 0 : kRoom, MADV_HUGEPAGE);
  std::free(room);
  mallopt(M_MMAP_MAX, kDefaultMmapMax);
}

void LeaveToExit([[maybe_unused]] std::shared_ptr<const void> object) {
  // The leak checker does not look into mapped pages, where a large graph's nodes lie.
#ifndef __SANITIZE_ADDRESS__
  static auto& left = *new std::vector<std::shared_ptr<const void>>();
  left.push_back(std::move(object));
#endif
}

}  // namespace graphfold
