#include "client/cli/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>
#include <vector>

#include "client/cli/block_arena.h"
#include "passes/base/pages.h"

namespace graphfold {
namespace {

BlockArena* arena = nullptr;
thread_local bool owns_arena = false;

}  // namespace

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

void PutSmallObjectsInArena() {
  void* memory = AcquirePages(BlockArena::kBytes);
  if (memory == nullptr) return;
  arena = new BlockArena(memory);
  owns_arena = true;
}

void LeaveToExit([[maybe_unused]] std::shared_ptr<const void> object) {
  // The leak checker does not look into mapped pages, where a large graph's nodes lie.
#ifndef __SANITIZE_ADDRESS__
  static auto& left = *new std::vector<std::shared_ptr<const void>>();
  left.push_back(std::move(object));
#endif
}

}  // namespace graphfold

// A sanitizer has operators of its own, which must see every block.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

void* operator new(size_t size) {
  void* block = graphfold::owns_arena ? graphfold::arena->Allocate(size) : nullptr;
  if (block == nullptr) block = std::malloc(std::max<size_t>(size, 1));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

// The few blocks of the arena that other threads delete stay in use.
void operator delete(void* block) noexcept {
  if (graphfold::arena == nullptr || !graphfold::arena->Holds(block)) {
    std::free(block);
  } else if (graphfold::owns_arena) {
    graphfold::arena->Free(block);
  }
}

void operator delete(void* block, size_t /*size*/) noexcept { operator delete(block); }

#endif
