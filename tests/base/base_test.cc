#include <array>
#include <chrono>
#include <cstring>
#include <numeric>
#include <random>
#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "passes/base/cancellation.h"
#include "passes/base/errors.h"
#include "passes/base/memory_budget.h"
#include "passes/base/pages.h"
#include "passes/base/rope.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

TEST(SharedBytes, ASliceKeepsItsOwnerAliveAndIsCutToFit) {
  auto owner = std::make_shared<std::string>("abcdef");
  const std::weak_ptr<std::string> watch = owner;
  SharedBytes slice = SharedBytes(owner, *owner).Slice(4, 10);
  owner.reset();
  EXPECT_EQ(slice.view(), "ef");
  EXPECT_FALSE(watch.expired());
  slice = {};
  EXPECT_TRUE(watch.expired());
}

TEST(MemoryBudget, RefusesPastItsLimitAndIsPaidBackByTheLastView) {
  const MemoryBudget budget(100);
  SharedBytes view = std::move(*budget.Allocate(60)).Freeze().Slice(0, 1);
  EXPECT_EQ(budget.used(), 60);
  EXPECT_TRUE(budget.Allocate(40).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(budget.Allocate(41).status()));
  EXPECT_TRUE(absl::IsResourceExhausted(budget.Allocate(SIZE_MAX).status()));
  view = {};
  EXPECT_EQ(budget.used(), 0);
}

TEST(MemoryBudget, ReportsWhatTheSystemCannotGive) {
  const MemoryBudget budget;
  EXPECT_TRUE(absl::IsResourceExhausted(budget.Allocate(size_t{1} << 62).status()));
  EXPECT_EQ(budget.used(), 0);
}

TEST(MemoryBudget, BuffersOfAnySizeOutliveIt) {
  for (const size_t size : {0, 1, 5 << 20}) {
    Buffer buffer = *MemoryBudget(size).Allocate(size);
    std::memset(buffer.data(), 'x', size);
    EXPECT_TRUE(std::move(buffer).Freeze().view() == std::string(size, 'x'));
  }
}

TEST(MemoryBudget, ThreadsShareOneAccount) {
  const MemoryBudget budget(1000);
  std::vector<std::vector<Buffer>> held(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(held.size());
    for (std::vector<Buffer>& mine : held) {
      threads.emplace_back([budget, &mine] {
        for (auto buffer = budget.Allocate(1); buffer.ok(); buffer = budget.Allocate(1)) {
          mine.push_back(*buffer);
        }
      });
    }
  }
  EXPECT_EQ(held[0].size() + held[1].size() + held[2].size() + held[3].size(), 1000);
}

TEST(PageAllocator, KeepsTheItemsOfAVectorThatGrowsIntoHugePages) {
  std::vector<size_t, PageAllocator<size_t>> items;
  while (items.size() * sizeof(size_t) <= 3 * kHugePage) items.push_back(items.size());
  EXPECT_EQ(std::accumulate(items.begin(), items.end(), size_t{0}),
            items.size() * (items.size() - 1) / 2);
  EXPECT_THROW(items.reserve(items.max_size()), std::bad_alloc);
}

TEST(Cancellation, CopiesShareOneFlag) {
  const Cancellation original(Cancellation::Clock::now() + std::chrono::hours(1));
  EXPECT_TRUE(original.Check().ok());
  Cancellation(original).Cancel();
  EXPECT_TRUE(absl::IsCancelled(original.Check()));
}

TEST(Cancellation, ReportsAPassedDeadline) {
  EXPECT_TRUE(absl::IsDeadlineExceeded(Cancellation(Cancellation::Clock::now()).Check()));
}

TEST(Quoted, EscapesControlCharactersAndInvalidUtf8) {
  EXPECT_EQ(Quoted("a\n\x1b[0m'"), R"('a\n\033[0m\'')");
  EXPECT_EQ(Quoted("größe"), "'größe'");
  EXPECT_EQ(Quoted("a\xff"), R"('a\377')");
}

TEST(Quoted, CutsLongTextBetweenCharacters) {
  std::string text = "a";
  for (int i = 0; i < 1000; ++i) text += "é";
  EXPECT_THAT(Quoted(text), testing::EndsWith("é...'"));
  EXPECT_LT(Quoted(text).size(), 310);
}

TEST(WithContext, KeepsTheCode) {
  EXPECT_EQ(WithContext(PastLimit("too ", 3), "x"), absl::ResourceExhaustedError("x: too 3"));
  EXPECT_TRUE(WithContext(absl::OkStatus(), "x").ok());
}

std::string Suggest(absl::string_view typed) {
  NearestName nearest(typed);
  for (const char* name : {"fold_affine", "fold_constants", "model/head/logits", "input/read"}) {
    nearest.Consider(name);
  }
  return nearest.Suggestion();
}

TEST(NearestName, ForgivesSlipsCaseAndScopes) {
  EXPECT_EQ(Suggest("fold_constnat"), "; did you mean 'fold_constants'?");
  EXPECT_EQ(Suggest("FOLD_AFFINE"), "; did you mean 'fold_affine'?");
  EXPECT_EQ(Suggest("logits"), "; did you mean 'model/head/logits'?");
  EXPECT_EQ(Suggest("input"), "; did you mean 'input/read'?");
  EXPECT_EQ(Suggest("something_else"), "");
  EXPECT_EQ(Suggest(""), "");
}

TEST(Text, KnowsUtf8AndTheByteOrderMark) {
  EXPECT_TRUE(IsUtf8("größe"));
  EXPECT_FALSE(IsUtf8("gr\xf6"));
  EXPECT_EQ(WithoutByteOrderMark("\xEF\xBB\xBFnode"), "node");
  EXPECT_EQ(WithoutByteOrderMark("node"), "node");
}

class LazyText : public LazyBytes {
 public:
  explicit LazyText(std::string text) : text_(std::move(text)) {}
  size_t size() const override { return text_.size(); }
  void CopyTo(size_t offset, size_t size, char* out) const override {
    ASSERT_EQ(text_.copy(out, size, offset), size);
  }

 private:
  std::string text_;
};

TEST(Rope, ReadsAsTheConcatenationOfItsPieces) {
  std::mt19937 random(1);
  Rope inner;
  std::string expected;
  for (int i = 0; i < 200; ++i) {
    std::string piece(std::array{0, 1, 1023, 1024, 30'000}[random() % 5], 0);
    for (char& byte : piece) byte = static_cast<char>(random());
    expected += piece;
    const size_t kind = random() % 3;
    if (kind == 0) inner.Append(SharedBytes(piece));
    if (kind == 1) inner.Append(std::make_shared<LazyText>(piece));
    if (kind == 2) inner.AppendCopy(piece);
  }
  Rope rope(SharedBytes("head"));
  rope.Append(inner);
  expected.insert(0, "head");
  ASSERT_TRUE(rope.Flatten() == expected);
  for (int i = 0; i < 500; ++i) {
    const size_t offset = random() % expected.size();
    std::string scratch(std::min<size_t>(random() % 40'000, expected.size() - offset), 0);
    ASSERT_TRUE(rope.Read(offset, scratch.size(), scratch.data()) ==
                expected.substr(offset, scratch.size()));
  }
  EXPECT_EQ(rope.Read(rope.size(), 0, nullptr), "");
}

TEST(Rope, ACopyGrowsApartFromItsOriginal) {
  Rope original;
  std::memcpy(original.Extend(2), "ab", 2);
  Rope copy = original;
  original.AppendCopy("c");
  copy.AppendCopy("d");
  copy.Append(original);
  EXPECT_EQ(original.Flatten(), "abc");
  EXPECT_EQ(copy.Flatten(), "abdabc");
}

TEST(Rope, CopiesManySmallPiecesAndOneOfAnySize) {
  Rope rope;
  std::string expected;
  for (int i = 0; i < 200'000; ++i) {
    const std::string piece = i == 70'000 ? std::string(1 << 20, 'x') : std::to_string(i);
    rope.AppendCopy(piece);
    expected += piece;
  }
  EXPECT_TRUE(rope.Flatten() == expected);
}

TEST(Rope, DoesNotCopyLargePieces) {
  const SharedBytes weights(std::string(5000, 'w'));
  Rope rope(SharedBytes("head"));
  rope.Append(weights);
  EXPECT_EQ(static_cast<const void*>(rope.Read(4, 5000, nullptr).data()), weights.data());
}

}  // namespace
}  // namespace graphfold
