#include "server/heaps.h"

#include <malloc.h>

#include <cstdlib>
#include <latch>
#include <thread>

namespace graphfold::server {
namespace {

// Above a chunk, which would otherwise be mapped and faulted in afresh each time.
constexpr int kSmallestMapping = 4 << 20;
// For what gRPC reads ahead of an upload. More gains no speed, and raises the peak.
constexpr int kFreeEndToKeep = 16 << 20;
// For gRPC's threads and the metrics'. Any more share heaps.
constexpr size_t kHeapsBesideWorkers = 32;
// Freeing this much in a heap makes malloc look at its end.
constexpr size_t kLargeBlock = size_t{128} << 10;

// The block stays in its heap, whichever thread asks.
void Resize(void*& block, size_t size) {
  if (void* resized = std::realloc(block, size)) block = resized;
}

}  // namespace

Heaps::Heaps(size_t workers) : handles_(workers + kHeapsBesideWorkers) {
  mallopt(M_MMAP_THRESHOLD, kSmallestMapping);
  mallopt(M_TRIM_THRESHOLD, kFreeEndToKeep);
  mallopt(M_ARENA_MAX, static_cast<int>(handles_.size()) + 1);
  // Threads that live at once each open a heap, which later threads inherit.
  std::latch all_opened(std::ssize(handles_));
  std::vector<std::jthread> threads;
  for (void*& handle : handles_) {
    threads.emplace_back([&] {
      handle = std::malloc(1);
      all_opened.arrive_and_wait();
    });
  }
}

Heaps::~Heaps() {
  for (void* handle : handles_) std::free(handle);
}

void Heaps::ReturnFreeMemory() {
  malloc_trim(0);
  // That leaves the free end of each heap but the main one.
  mallopt(M_TRIM_THRESHOLD, 0);
  for (void*& handle : handles_) {
    Resize(handle, kLargeBlock);
    Resize(handle, 1);
  }
  mallopt(M_TRIM_THRESHOLD, kFreeEndToKeep);
}

}  // namespace graphfold::server
