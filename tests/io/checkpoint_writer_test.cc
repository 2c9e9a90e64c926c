#include "passes/io/checkpoint/checkpoint_writer.h"

#include <numeric>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "passes/io/checkpoint/checkpoint.h"
#include "passes/io/checkpoint/checksums.h"

namespace graphfold {
namespace {

using testing::ElementsAre;

std::string Counting(size_t size) {
  std::string bytes(size, '\0');
  std::iota(bytes.begin(), bytes.end(), '\1');
  return bytes;
}

TEST(SummedBytes, GivesTheChecksumWhicheverRangesWereRead) {
  const std::string bytes = Counting(700'001);
  const std::vector<std::vector<std::pair<size_t, size_t>>> readings = {
      {},
      {{0, bytes.size()}},
      {{400'000, 300'001}, {0, 400'000}},
      {{5, 1}, {3, 100}, {50, 600'000}, {0, 0}}};
  for (const auto& ranges : readings) {
    const SummedBytes summed((Rope(SharedBytes(bytes))));
    for (const auto& [offset, size] : ranges) {
      std::string piece(size, '\0');
      summed.CopyTo(offset, size, piece.data());
      EXPECT_EQ(piece, bytes.substr(offset, size));
    }
    EXPECT_EQ(summed.Checksum(), StoredChecksum(bytes));
  }
}

TEST(WriteCheckpoint, IsReadBackEvenIfTheIndexIsWrittenFirst) {
  const std::vector<float> ones(1000, 1);
  const SharedBytes content(std::string(reinterpret_cast<const char*>(ones.data()), 4000));
  const StoredTensor weights = Tensor::View(DType::kFloat, {500, 2}, content).value();
  const CheckpointRopes ropes =
      WriteCheckpoint({{{"scaled", weights.Scaled({{2, 3}}, MemoryBudget()).value()},
                        {"words", StoredTensor::OfStrings({2}, {"", "bee"}).value()}},
                       "objects"},
                      /*shard_bytes=*/1000)
          .value();
  const SharedBytes index(ropes.index.Flatten());
  const ModelBytes files = {
      .parts = {{"c.index", index},
                {"c.data-00000-of-00002", SharedBytes(ropes.shards.at(0).Flatten())},
                {"c.data-00001-of-00002", SharedBytes(ropes.shards.at(1).Flatten())}}};
  const Checkpoint read = Checkpoint::Open(files, "c", MemoryBudget()).value();
  const std::vector<double> values =
      read.Read("scaled", "").value().Load(MemoryBudget())->Doubles().value();
  EXPECT_THAT(absl::MakeConstSpan(values).last(2), ElementsAre(2, 3));
  EXPECT_THAT(read.Read("words", "").value().Strings(), ElementsAre("", "bee"));
  EXPECT_THAT(read.Read(kObjectGraphKey, "").value().Strings(), ElementsAre("objects"));
}

}  // namespace
}  // namespace graphfold
