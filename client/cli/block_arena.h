#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

namespace graphfold {

// Hands out small blocks from slabs of one size each. A graph's attributes then lie side by side,
// in the order of its nodes, and a block costs a few instructions. A slab keeps its size for good.
// One thread allocates and frees; any may ask Holds().
class BlockArena {
 public:
  static constexpr size_t kBytes = size_t{128} << 20;
  static constexpr size_t kLargestBlock = 512;

  // `memory` has kBytes, and is aligned as malloc's is.
  explicit BlockArena(void* memory) : start_(static_cast<char*>(memory)) {}

  // Null for a size of 0 or past kLargestBlock, and once no slab is left.
  void* Allocate(size_t size) {
    if (size == 0 || size > kLargestBlock) return nullptr;
    const size_t index = (size - 1) / kGrain;
    Pool& pool = pools_[index];
    if (pool.freed != nullptr) return std::exchange(pool.freed, pool.freed->next);
    const size_t block_size = (index + 1) * kGrain;
    if (pool.room < block_size) {
      if (slabs_used_ == pool_of_slab_.size()) return nullptr;
      pool.fresh = start_ + slabs_used_ * kSlabBytes;
      pool.room = kSlabBytes;
      pool_of_slab_[slabs_used_++] = static_cast<uint8_t>(index);
    }
    pool.room -= block_size;
    return std::exchange(pool.fresh, pool.fresh + block_size);
  }

  bool Holds(const void* block) const { return OffsetOf(block) < kBytes; }

  // Holds(block) must be true.
  void Free(void* block) {
    Pool& pool = pools_[pool_of_slab_[OffsetOf(block) / kSlabBytes]];
    pool.freed = new (block) FreedBlock{pool.freed};
  }

 private:
  static constexpr size_t kGrain = alignof(std::max_align_t);
  static constexpr size_t kSlabBytes = size_t{16} << 10;

  struct FreedBlock {
    FreedBlock* next;
  };

  // The blocks of one size.
  struct Pool {
    FreedBlock* freed = nullptr;
    // The unused end of its latest slab.
    char* fresh = nullptr;
    size_t room = 0;
  };

  size_t OffsetOf(const void* block) const {
    return reinterpret_cast<uintptr_t>(block) - reinterpret_cast<uintptr_t>(start_);
  }

  char* start_;
  size_t slabs_used_ = 0;
  std::array<Pool, kLargestBlock / kGrain> pools_;
  std::array<uint8_t, kBytes / kSlabBytes> pool_of_slab_{};
};

}  // namespace graphfold
