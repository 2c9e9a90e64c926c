#pragma once

#include <cstddef>
#include <new>

namespace graphfold {

inline constexpr size_t kHugePage = size_t{2} << 20;

// The system aligns only a mapping of such a size.
constexpr size_t WholeHugePages(size_t size) {
  return (size + kHugePage - 1) / kHugePage * kHugePage;
}

// Uninitialized memory, or null. From kHugePage up it lies in huge pages, since faulting
// in small ones costs as much as filling them, and it goes straight back to the system.
void* AcquirePages(size_t size);
void ReleasePages(void* start, size_t size);

// The same for a container.
template <typename T>
struct PageAllocator {
  using value_type = T;

  PageAllocator() = default;
  template <typename Other>
  explicit PageAllocator(const PageAllocator<Other>&) {}

  T* allocate(size_t count) {
    void* start = AcquirePages(count * sizeof(T));
    if (start == nullptr) throw std::bad_alloc();
    return static_cast<T*>(start);
  }
  void deallocate(T* start, size_t count) { ReleasePages(start, count * sizeof(T)); }

  bool operator==(const PageAllocator&) const = default;
};

}  // namespace graphfold
