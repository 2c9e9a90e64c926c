#include "client/cli/block_arena.h"

#include <memory>
#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"

namespace graphfold {
namespace {

class Arena : public testing::Test {
 protected:
  std::unique_ptr<char[]> memory_ = std::make_unique_for_overwrite<char[]>(BlockArena::kBytes);
  BlockArena arena_{memory_.get()};
};

TEST_F(Arena, LiveBlocksAreAlignedAndKeepTheirBytes) {
  struct Block {
    char* start;
    std::string bytes;
  };
  std::mt19937 random(1);
  std::vector<Block> live(5000);
  for (int turn = 0; turn < 50000; ++turn) {
    Block& block = live[random() % live.size()];
    if (block.start != nullptr) {
      ASSERT_EQ(std::string(block.start, block.bytes.size()), block.bytes);
      arena_.Free(block.start);
    }
    block.bytes.assign(1 + random() % BlockArena::kLargestBlock, static_cast<char>(turn));
    block.start = static_cast<char*>(arena_.Allocate(block.bytes.size()));
    ASSERT_TRUE(arena_.Holds(block.start));
    ASSERT_EQ(reinterpret_cast<uintptr_t>(block.start) % alignof(std::max_align_t), 0);
    block.bytes.copy(block.start, block.bytes.size());
  }
}

TEST_F(Arena, LeavesOtherSizesAndAddressesToMalloc) {
  EXPECT_EQ(arena_.Allocate(0), nullptr);
  EXPECT_EQ(arena_.Allocate(BlockArena::kLargestBlock + 1), nullptr);
  EXPECT_FALSE(arena_.Holds(nullptr));
  EXPECT_FALSE(arena_.Holds(memory_.get() + BlockArena::kBytes));
}

TEST_F(Arena, OnceFullHandsOutOnlyWhatWasFreed) {
  size_t count = 0;
  while (arena_.Allocate(BlockArena::kLargestBlock) != nullptr) ++count;
  EXPECT_EQ(count, BlockArena::kBytes / BlockArena::kLargestBlock);
  arena_.Free(memory_.get());
  EXPECT_EQ(arena_.Allocate(1), nullptr);
  EXPECT_EQ(arena_.Allocate(BlockArena::kLargestBlock), memory_.get());
}

}  // namespace
}  // namespace graphfold
